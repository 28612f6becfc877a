"""Exactly once, through a crash and a replay. tests/simulation has the owners of a cluster."""

import asyncio
import random
from contextlib import closing
from datetime import timedelta

import pytest

from chaos.checker import fold
from ebbing import load_profile
from ebbing.agents import Consolidate, WriteRules
from ebbing.models import LocalExtractor, MiniLM
from ebbing.runtime.embedded.inbox import Inbox
from ebbing.runtime.embedded.logs import Logs
from ebbing.runtime.embedded.store import LocalStore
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
    encode,
)
from ebbing.stores import Database, Filing, Found

PROFILE = load_profile()


@pytest.fixture(scope="module")
def embedder():
    return MiniLM()


class ListOutbox:
    def __init__(self):
        self.changes, self.letters, self.resent = [], [], []

    async def hit(self, hit):
        pass

    async def resend(self, origins):
        self.resent += origins

    async def dead_letter(self, letter):
        self.letters.append(letter)


class World:
    def __init__(self, database, embedder, clock):
        self.logs, self.outbox, self.embedder, self.clock = Logs(database), ListOutbox(), embedder, clock
        self.store = LocalStore(
            database, Filing(PROFILE, timedelta(days=30)), Inbox(database, clock), self.logs
        )
        self.store.observers.append(self.outbox.changes.append)

    def writer(self):
        rules = WriteRules(PROFILE, "rules", "/test", timedelta(0))
        extractor = LocalExtractor(self.embedder, PROFILE)
        return Consolidate(extractor, self.embedder, self.store, self.outbox, rules, self.clock)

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
        memories = Found.of((await self.store.memories("u"))[0]).memories
        assert fold(self.outbox.changes) == memories
        return list(memories.values())


@pytest.fixture
def world(tmp_path, embedder, clock):
    with closing(Database(tmp_path)) as database:
        yield World(database, embedder, clock)


async def test_a_decision_that_fails_halfway_leaves_nothing_and_a_retry_is_applied_once(world, monkeypatch):
    def crash(*_):
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(world.logs, "append", crash)
        await world.writer().handle([world.learn(0, "User keeps bees")])
    assert await world.stored() == [] and (await world.store.ledger("u")).number == 0
    await world.writer().handle([world.learn(0, "The user is an apiarist"), world.learn(0, "User has hives")])
    assert [memory.fact for memory in await world.stored()] == ["The user is an apiarist"]


async def test_an_erase_has_the_later_turns_that_it_took_sent_again_at_each_delivery(world):
    turns, erase = [world.learn(0, "User keeps bees"), world.learn(1, "User rows")], Erase(user_id="u")
    await world.writer().handle([*turns, *[world.perform(0, erase, turns_end=1)] * 2])
    assert world.outbox.resent == [turns[1].turn.origin] * 2 and await world.stored() == []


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
    monkeypatch.setattr(world.store, "open", None)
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
