"""Mishaps that no seeded schedule has, on the simulation's servers."""

import asyncio
from functools import wraps

from ebbing.schemas import Erase, Origin
from simulation.network import VirtualLoop
from simulation.run import World
from simulation.weaviate import Weaviate


def simulated(test):
    @wraps(test)
    def run(monkeypatch):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(asyncio.wait_for(test(monkeypatch), 200))

    return run


async def restart(world):
    for process in world.processes:
        await process.kill()
    world.processes = [world.new_process()]
    world.rebalance()


def lose(world, topic):
    for (name, _), log in world.broker.logs.items():
        if name.endswith(topic):
            log.clear()


async def erase(world):
    return (await world.deliver(world.perform(Erase(user_id="ann")))).result


@simulated
async def test_an_erase_spares_no_turn_of_a_topic_that_it_did_not_measure(monkeypatch):
    world = World(1, ())
    turn = world.learn("ann", "Has a cat.")
    await world.deliver(
        turn.changed(turn=turn.turn.changed(origin=Origin(topic="old", partition=0, offset=9)))
    )
    assert (await erase(world)).count == 1 and not world.resent


@simulated
async def test_lost_ledgers_are_made_again_from_the_changes(monkeypatch):
    world = World(1, ())
    for fact in ("Has a cat.", "Has a dog."):
        await world.deliver(world.learn("ann", fact))
    lose(world, "ledgers")
    await restart(world)
    await world.deliver(world.learn("ann", "Has a hen."))
    world.model["ann"] = {"Has a cat.", "Has a dog.", "Has a hen."}
    assert await world.read("ann", world.processes[0])


@simulated
async def test_a_user_whom_both_store_and_log_have_partly_lost_is_not_served_but_can_be_erased(monkeypatch):
    world = World(1, ())
    await world.deliver(world.learn("ann", "Has a cat."))
    backup = world.server.backup()
    await world.deliver(world.learn("ann", "Has a dog."))
    lose(world, "changes")
    world.server.restore(backup)
    await restart(world)
    assert await world.read("ann", world.processes[0]) is None
    assert (await erase(world)).count == 1 and "cat" not in world.server.text()
    assert await world.read("ann", world.processes[0]) == {}


@simulated
async def test_a_row_that_one_index_misses_after_a_crash_is_written_anew(monkeypatch):
    world = World(1, ())
    await world.deliver(world.learn("ann", "Has a cat."))
    damaged, lookup, delete = set(world.server.written_at), Weaviate.lookup, Weaviate.delete

    async def missing_them(*arguments):
        return [row for row in await lookup(*arguments) if row.id not in damaged]

    async def mending_them(self, generation, ids):
        damaged.difference_update(ids)
        await delete(self, generation, ids)

    monkeypatch.setattr(Weaviate, "lookup", missing_them)
    monkeypatch.setattr(Weaviate, "delete", mending_them)
    assert (await erase(world)).count == 1 and not damaged
