import asyncio
import time

from ebbing.agents import Pacer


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
