import asyncio
import time

from ebbing.models import Pacer


async def test_a_burst_lets_other_work_run_between_its_steps_and_all_of_it_finishes():
    pacer, order = Pacer(), []

    async def write(name):
        for _ in range(3):
            await pacer.pause()
            time.sleep(0.002)  # noqa: ASYNC251 - it stands for computing
            order.append(name)

    burst = asyncio.gather(*map(write, "abcde"))
    while not burst.done():
        order.append("|")
        await asyncio.sleep(0)
    turns = "".join(order).split("|")
    assert max(map(len, turns)) == 1 and sorted("".join(turns)) == sorted("abcde" * 3)


async def test_a_short_job_does_not_wait_for_the_end_of_a_long_one():
    pacer, order = Pacer(), []

    async def write(name, steps):
        async for _ in pacer.over(range(steps)):
            time.sleep(0.002)  # noqa: ASYNC251 - it stands for computing
            order.append(name)

    await asyncio.gather(write("a", 20), write("b", 20), write("c", 2))
    assert "".join(order[:8]).count("c") == 2
