"""Odd but innocent input is refused or harmless: it never stops a user, a waiter or the runtime."""

import asyncio
import json
import math
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from ebbing.runtime.embedded.outbox import LocalOutbox
from ebbing.runtime.embedded.store import LocalStore
from ebbing.schemas import Erase, Invalid, Origin, Perform, TurnFailed


@pytest.fixture
async def bees(embedded):
    await embedded.remember("u", "User keeps bees", tier="long")
    return (await embedded.export("u"))[0]


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "evicted", "evicted_at": datetime.max.replace(tzinfo=UTC)},
        {"last_accessed_at": datetime.max.replace(tzinfo=UTC)},
        {"recalled_at": (datetime.max.replace(tzinfo=UTC),)},
        {"decay_lambda": math.inf},
        {"decay_lambda": 1.7e308},
        {"importance": 5},
        {"metadata": {"deep": json.loads("[" * 190 + "]" * 190)}},
        {"metadata": {"score": math.nan}},
        {"evicted_at": datetime(2020, 1, 1, tzinfo=UTC)},
        {"valid_to": datetime(2020, 1, 1, tzinfo=UTC), "pinned": True},
        {"status": "evicted"},
    ],
    ids=lambda fields: "+".join(fields),
)
async def test_a_memory_that_could_not_be_kept_is_not_imported(embedded, bees, fields):
    with pytest.raises(Invalid, match="memories"):
        await asyncio.wait_for(embedded.import_memories("copy", [bees.changed(**fields)]), 20)
    assert (await embedded.erase("copy")).count == 0


async def test_an_imported_memory_is_purged_though_its_successor_goes_in_the_same_sweep(
    embedded, clock, bees
):
    gone = {"status": "evicted", "evicted_at": clock(), "valid_to": clock()}
    older = bees.changed(id=str(uuid4()), **gone)
    await embedded.import_memories("copy", [bees.changed(supersedes=(older.id,), **gone), older])
    clock.advance(days=31)
    await embedded.sweep()
    assert await embedded.export("copy") == []


async def test_a_cached_memory_can_be_forgotten_after_a_correction_gave_it_an_attribute(embedded, bees):
    home = bees.changed(id=str(uuid4()), fact="I moved to Graz")
    await embedded.import_memories("u", [home])
    await embedded.memories("u")
    await embedded.correct("u", home.id, home.fact)
    await embedded.forget("u", home.id)
    assert await embedded.memories("u") == [bees]


@pytest.mark.parametrize(("said_in", "ended"), [(None, "None"), ("a\0b", "a\0c"), ("a\0b", "a")])
async def test_ending_a_session_leaves_one_that_only_looks_like_it(embedded, said_in, ended):
    await embedded.remember("u", "User is tired", tier="session", session_id=said_in)
    assert (await embedded.end_session("u", ended)).count == 0
    if said_in:
        assert (await embedded.end_session("u", said_in)).count == 1


async def test_waiting_for_a_turn_ends_though_an_erase_took_its_outcome(embedded):
    accepted = await embedded.publish("I keep bees.", user_id="u")
    await embedded.settle()
    await embedded.erase("u")
    with pytest.raises(TurnFailed, match="erased"):
        await embedded.wait(accepted, timeout=5)


async def test_a_turn_whose_facts_would_not_fit_in_a_command_fails_alone(embedded, monkeypatch):
    monkeypatch.setattr("ebbing.agents.extract.agent._MOST_COMMAND_BYTES", 1_500)
    many = "I live in Graz. I own a red loom. I teach maths. I love figs. My cat is called Pilot. I row on Sundays."
    with pytest.raises(TurnFailed, match="split"):
        await embedded.add([many, "I keep bees."], user_id="u", wait=True)
    assert [memory.fact for memory in await embedded.memories("u")] == ["I keep bees."]
    assert len(await embedded.dead_letters()) == 1


async def test_a_turn_sent_again_during_an_erase_is_learned_after_it(embedded, monkeypatch):
    turn = {"user_id": "u", "role": "user", "content": "I keep bees.", "turn_id": "1"}
    await embedded.add(turn, wait=True)
    commit = LocalStore.commit

    async def slow_erase(store, decision):
        await asyncio.sleep(0.3 * decision.removes_text)
        return await commit(store, decision)

    monkeypatch.setattr(LocalStore, "commit", slow_erase)
    erase = asyncio.create_task(embedded.erase("u"))
    await asyncio.sleep(0)
    await embedded.add(turn)
    await embedded.settle()
    assert (await erase).count == 1 and await embedded.dead_letters() == []
    assert [memory.fact for memory in await embedded.memories("u")] == ["I keep bees."]


async def test_a_repeat_that_an_erase_overtakes_is_kept_whole_for_a_retry(embedded, monkeypatch):
    turn = {"user_id": "u", "role": "user", "content": "I keep bees.", "turn_id": "1"}
    ((_, first),) = await embedded.publish(turn)
    await embedded.settle()
    command = LocalOutbox.command

    async def erase_the_first_meanwhile(outbox, commands):
        monkeypatch.setattr(LocalOutbox, "command", command)
        marker = {first.origin.log: first.origin.offset + 1}
        origin = Origin(topic="requests", partition=0, offset=0)
        await command(
            outbox, [Perform(request=Erase(user_id="u"), origin=origin, at=datetime.now(UTC), offsets=marker)]
        )
        await command(outbox, commands)

    monkeypatch.setattr(LocalOutbox, "command", erase_the_first_meanwhile)
    accepted = await embedded.publish(turn)
    await embedded.settle()
    with pytest.raises(TurnFailed, match="send it again"):
        await embedded.wait(accepted)
    (letter,) = await embedded.dead_letters()
    await embedded.add(json.loads(letter.record), wait=True)
    assert [memory.fact for memory in await embedded.memories("u")] == ["I keep bees."]


async def test_an_export_whose_user_was_edited_shares_no_id_with_the_original(embedded):
    for city in ("Graz", "Tartu"):
        await embedded.remember("u", f"I live in {city}", tier="long")
    originals = await embedded.export("u")
    for source, target in (("u", "v"), ("v", "w")):
        edited = [memory.changed(user_id=target) for memory in await embedded.export(source)]
        assert [await embedded.import_memories(target, edited) for _ in range(2)] == [2, 0]
    assert len({memory.id for user in "uvw" for memory in await embedded.export(user)}) == 6
    (current,) = await embedded.memories("w")
    assert len(await embedded.history("w", current.id)) == 2
    assert await embedded.import_memories("v", originals) == 0


@pytest.mark.parametrize(
    "memory_id", [None, "0b6c1f0e-3d1a-4c55-9a57-6f1d2e3c4b5a"], ids=["own", "version 4"]
)
async def test_a_round_trip_for_the_same_user_keeps_the_ids(embedded, bees, memory_id):
    memory = bees.changed(id=memory_id or bees.id)
    await embedded.erase("u")
    await embedded.import_memories("u", [memory])
    assert [found.id for found in await embedded.export("u")] == [memory.id]


async def test_an_export_of_large_memories_is_imported_in_parts(embedded, bees):
    large = [bees.changed(id=str(uuid4()), quote="é" * 1_500_000) for _ in range(3)]
    assert await embedded.import_memories("copy", large) == 3


async def test_a_stored_id_that_only_looks_marked_is_not_imported_again(embedded, bees, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ebbing.agents.consolidate.requests.imported_id", lambda _, memory_id, **__: memory_id)
        await embedded.import_memories("u", [bees.changed(id="3f2b1c9a-77d1-8e02-9c11-0a1b2c3d4e5f")])
    assert await embedded.import_memories("u", await embedded.export("u")) == 0
