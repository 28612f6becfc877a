"""Exactly once: through a crash at each step of a commit, a replay, and a writer that stalls."""

import asyncio
import random
from contextlib import closing
from datetime import timedelta

import pytest

from chaos.checker import fold
from ebbing import load_profile
from ebbing.agents import Consolidate, WriteRules
from ebbing.models import LocalExtractor, MiniLM
from ebbing.schemas import (
    MAX_RECORD_BYTES,
    AcceptedTurn,
    Erase,
    Finding,
    Forget,
    Import,
    Learn,
    Origin,
    Perform,
    Reinforce,
    Sweep,
    Turn,
    Unavailable,
    encode,
)
from ebbing.stores import Database, Repository, SQLiteStore

PROFILE = load_profile()
COMMIT_STEPS = ["persist", "apply", "publish", "finish", "overtaken"]


@pytest.fixture(scope="module")
def embedder():
    return MiniLM()


class ListOutbox:
    def __init__(self):
        self.changes, self.commands, self.letters = [], [], []

    async def command(self, commands):
        self.commands += commands

    async def publish(self, user_id, changes, tombstones):
        self.changes += changes

    async def published(self, user_id, since):
        return self.changes

    async def hit(self, hit):
        pass

    async def dead_letter(self, letter):
        self.letters.append(letter)


class Stalling:
    """Passes calls on, but holds one of them until `go` is set."""

    def __init__(self, inner, step, stalled, go):
        self._inner, self._step, self._stalled, self._go = inner, step, stalled, go

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            if name == self._step:
                self._stalled.set()
                await self._go.wait()
            return await getattr(self._inner, name)(*args, **kwargs)

        return call


class World:
    def __init__(self, database, embedder, clock):
        self.database = database
        self.repository = Repository(SQLiteStore(database), PROFILE, timedelta(days=30))
        self.outbox, self.embedder, self.clock = ListOutbox(), embedder, clock
        self.stalled, self.go = asyncio.Event(), asyncio.Event()

    def writer(self, stall_at=None):
        parts = (Stalling(part, stall_at, self.stalled, self.go) for part in (self.repository, self.outbox))
        rules = WriteRules(PROFILE, "rules", "/test", timedelta(0))
        return Consolidate(LocalExtractor(self.embedder, PROFILE), self.embedder, *parts, rules, self.clock)

    async def stall(self, step, commands):
        writer = self.writer(step)
        task = asyncio.create_task(writer.handle(commands))
        await self.stalled.wait()
        return writer, task

    def learn(self, offset, text, days_ago=0, **fields):
        turn = Turn(user_id="u", role="user", content=f"turn {offset}", turn_id=str(offset))
        origin = Origin(topic="turns", partition=0, offset=offset)
        header = AcceptedTurn.of(turn, origin, self.clock() - timedelta(days=days_ago)).header
        return Learn(turn=header, facts=(Finding(fact=text, **fields),), source="test")

    def perform(self, offset, request, turns_end=0):
        origin = Origin(topic="requests", partition=0, offset=offset)
        offsets = {"turns:0": turns_end, "requests:0": offset + 1}
        return Perform(request=request, origin=origin, at=self.clock(), offsets=offsets)

    async def stored(self):
        memories = (await self.repository.memories("u")).memories
        assert fold(self.outbox.changes) == memories
        return list(memories.values())


@pytest.fixture
def world(tmp_path, embedder, clock):
    with closing(Database(tmp_path)) as database:
        yield World(database, embedder, clock)


async def crash(writer, task):
    task.cancel()
    await writer.committer.commits.stop()


@pytest.mark.parametrize("step", COMMIT_STEPS)
async def test_a_turn_takes_effect_once_through_a_crash_though_the_retry_is_worded_differently(world, step):
    await crash(*await world.stall(step, [world.learn(0, "User keeps bees")]))
    await world.writer().handle([world.learn(0, "The user is an apiarist")])
    (memory,) = await world.stored()
    assert memory.fact == ("The user is an apiarist" if step == "persist" else "User keeps bees")
    assert len({change.id for change in world.outbox.changes}) == 2


class Held(SQLiteStore):
    """Waits before its first `put`, and says so."""

    def __init__(self, database):
        super().__init__(database)
        self.holding, self.go = asyncio.Event(), asyncio.Event()

    async def put(self, *stages):
        self.holding.set()
        await self.go.wait()
        await super().put(*stages)


async def test_a_turn_is_known_as_applied_while_a_former_owner_writes_its_decision_again(world):
    turn = world.learn(0, "User keeps bees")
    _, first = await world.stall("finish", [turn])
    store, usual = Held(world.database), world.repository
    world.repository = Repository(store, PROFILE, timedelta(days=30))
    second = asyncio.create_task(world.writer().handle([turn]))
    await store.holding.wait()
    world.repository = usual
    world.go.set()
    await first
    await world.writer().handle([world.learn(0, "The user is an apiarist")])
    store.go.set()
    await second
    assert [memory.fact for memory in await world.stored()] == ["User keeps bees"]
    assert len({change.id for change in world.outbox.changes if change.verb == "applied"}) == 1


async def test_a_retry_leaves_alone_a_decision_that_another_writer_has_carried_out(world, monkeypatch):
    turn, publish, failed = world.learn(0, "User keeps bees"), world.outbox.publish, []

    async def fail_once_another_is_done(*arguments):
        if not failed:
            failed.append(True)
            await world.writer().handle([turn])
            monkeypatch.setattr(world.repository, "apply", None)  # were it killed now, it would have deleted
            raise Unavailable("the broker is away")
        await publish(*arguments)

    monkeypatch.setattr(world.outbox, "publish", fail_once_another_is_done)
    await world.writer().handle([turn])
    assert len(await world.stored()) == 1 and not world.outbox.letters


async def test_a_writer_that_has_deleted_writes_again_though_another_has_finished(world, monkeypatch):
    turn = world.learn(0, "User keeps bees")
    _, first = await world.stall("finish", [turn])
    put = SQLiteStore.put

    async def fail_once_the_first_is_done(*_):
        monkeypatch.setattr(SQLiteStore, "put", put)
        world.go.set()
        await first
        raise Unavailable("the store is away")

    monkeypatch.setattr(SQLiteStore, "put", fail_once_the_first_is_done)
    await world.writer().handle([turn])
    assert len(await world.stored()) == 1


async def test_a_sweep_finds_a_decision_that_nobody_delivers_again(world, clock):
    await crash(*await world.stall("apply", [world.learn(0, "User keeps bees")]))
    clock.advance(minutes=1)
    assert await world.repository.due_users(clock()) == ["u"]
    await world.writer().handle([Sweep(user_id="u")])
    assert len(await world.stored()) == 1 and await world.repository.due_users(clock()) == []


@pytest.mark.parametrize("step", COMMIT_STEPS)
@pytest.mark.parametrize("then", ["move", "forget", "erase"])
async def test_the_store_converges_after_a_stalled_writer_wakes(world, step, then):
    first = world.learn(0, "User lives in Graz", 5, category="home")
    _, zombie = await world.stall(step, [first])
    owner = world.writer()
    await owner.handle([first])
    (memory,) = await world.stored()
    later = {
        "move": world.learn(1, "User lives in Cork", category="home"),
        "forget": world.perform(0, Forget(user_id="u", memory_id=memory.id)),
        "erase": world.perform(0, Erase(user_id="u"), turns_end=1),
    }
    await owner.handle([later[then]])
    world.go.set()
    await zombie
    await owner.handle(world.outbox.commands)
    expected = (
        {("User lives in Graz", "superseded"), ("User lives in Cork", "active")} if then == "move" else set()
    )
    assert {(m.fact, m.status) for m in await world.stored()} == expected
    assert len({(c.data.seq, c.id, c.type) for c in world.outbox.changes}) == max(
        c.data.seq for c in world.outbox.changes
    )


@pytest.mark.parametrize("seed", range(8))
async def test_replaying_commands_changes_nothing(world, clock, seed):
    rng, writer, commands = random.Random(seed), world.writer(), []
    texts = [
        "User lives in Graz",
        "User lives in Cork",
        "User keeps bees",
        "User is tired",
        "User owns a loom",
    ]
    for offset in range(40):
        clock.advance(hours=rng.choice([0.1, 5]))
        known = [memory.id for memory in await world.stored()] or ["none"]
        options = [
            world.learn(
                offset, rng.choice(texts), rng.choice([0, 3, 50]), tier=rng.choice(["long", "session"])
            ),
            Reinforce(user_id="u", memory_ids=(rng.choice(known),), at=clock()),
            Sweep(user_id="u"),
            world.perform(offset, Forget(user_id="u", memory_id=rng.choice(known))),
            world.perform(offset, Erase(user_id="u"), turns_end=offset),
        ]
        commands += rng.choices(options, [10, 4, 2, 1, 0.3])
        await writer.handle(commands[-1:])
    await writer.handle([Sweep(user_id="u")])
    before = await world.stored()
    await world.writer().handle(commands)
    assert await world.stored() == before


@pytest.mark.parametrize("cause", ["erase", "failure"])
async def test_a_turn_that_is_sent_again_after_it_failed_gets_an_outcome_of_its_own(world, cause):
    first, writer = world.learn(0, "User keeps bees"), world.writer()
    later = first.turn.origin.changed(offset=1)
    again = Learn(turn=first.turn.changed(origin=later), repeat=cause == "failure")
    if cause == "erase":
        await writer.handle([world.perform(0, Erase(user_id="u"), turns_end=2)])
    else:
        first = first.changed(failure="unreadable")
    await writer.handle([first, again, first, again][: 4 if cause == "erase" else 2])
    failures = [change.data.origin for change in world.outbox.changes if change.verb == "failed"]
    assert failures == [first.turn.origin, later]


async def test_a_request_too_large_for_a_dead_letter_is_set_aside_without_its_record(world, monkeypatch):
    await world.writer().handle([world.learn(0, "User keeps bees")])
    (memory,) = await world.stored()
    request = Import(user_id="u", memories=(memory.changed(quote='"' * 3_000_000),))
    monkeypatch.setattr(world.repository, "get", None)
    (reply,) = await world.writer().handle([world.perform(0, request)])
    (letter,) = world.outbox.letters
    assert reply.error and len(encode(letter)) < MAX_RECORD_BYTES


@pytest.mark.parametrize("first_applied", [True, False])
@pytest.mark.parametrize("partition", [0, 1])
async def test_a_turn_taken_for_a_repeat_of_an_erased_one_gets_a_dead_letter(world, first_applied, partition):
    first, erase = world.learn(0, "User keeps bees"), world.perform(0, Erase(user_id="u"), turns_end=1)
    origin = Origin(topic="turns", partition=partition, offset=1)
    again = Learn(turn=first.turn.changed(origin=origin), repeat=True)
    await world.writer().handle([*([first, erase] if first_applied else [erase, first]), again, again])
    assert [letter.origin for letter in world.outbox.letters] == [origin]
    last = world.outbox.changes[-1]
    assert (last.verb, last.data.origin) == ("failed", origin) and "send it again" in last.data.reason
