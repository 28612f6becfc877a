"""The longest legal turns keep what matters most, and hold up nobody else."""

import asyncio
import gc
import time
from contextlib import asynccontextmanager
from uuid import uuid4

import pytest
from prometheus_client import REGISTRY

from ebbing import Embedded, Settings, load_profile
from ebbing.agents.consolidate.verdicts import Verdicts
from ebbing.memory import MAX_TURN_FACTS, by_precedence
from ebbing.runtime.embedded.outbox import LocalOutbox
from ebbing.schemas import Fact, Finding
from harness.scripted_llm import ScriptedLLM

ALLERGY = "I am allergic to peanuts."


def towns(count):
    return [f"I live in Town{n}." for n in range(count)]


def too_many():
    return REGISTRY.get_sample_value("ebbing_rejected_facts_total", {"reason": "too_many"}) or 0


@asynccontextmanager
async def loop_never_held_for(seconds):
    """By the loop's own CPU time and without the collector, so that neither a busy machine nor other tests count."""
    stretches = []

    async def watch():
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            stretches.append(time.thread_time() - before)

    watcher = asyncio.create_task(watch())
    await asyncio.sleep(0)
    gc.disable()
    try:
        yield
        await asyncio.sleep(0.01)
    finally:
        gc.enable()
        watcher.cancel()
    assert max(stretches) < seconds


@pytest.fixture
async def with_llm(tmp_path, clock):
    with ScriptedLLM(record=False) as llm:
        settings = Settings.load(data=tmp_path, openai_api_key=llm.api_key, openai_base_url=llm.url)
        async with Embedded(settings, clock=clock) as running:
            yield running


@pytest.fixture
def commands(monkeypatch):
    sent, command = [], LocalOutbox.command

    async def noted(outbox, some):
        sent.extend(some)
        await command(outbox, some)

    monkeypatch.setattr(LocalOutbox, "command", noted)
    return sent


async def test_thousands_of_facts_hold_up_neither_the_loop_nor_another_user(embedded):
    await embedded.add("I keep bees.", user_id="other", wait=True)
    said, waits = towns(2_000), []
    async with loop_never_held_for(0.4):
        await embedded.add(" ".join([said[0], ALLERGY, *said[1:]]), user_id="u")
        settled, started = asyncio.create_task(embedded.settle()), time.monotonic()
        while not (await asyncio.wait([settled], timeout=0.2))[0]:
            asked = time.monotonic()
            await embedded.add(f"I own {len(waits)} goats.", user_id=f"other-{len(waits)}", wait=True)
            waits.append(time.monotonic() - asked)
    assert max(waits) < (time.monotonic() - started) / 3
    kept = await embedded.export("u")
    assert len(kept) == MAX_TURN_FACTS
    assert [memory.fact for memory in kept if memory.safety] == [ALLERGY]


async def test_a_turn_keeps_its_allergy_and_its_latest_facts_in_order_and_counts_the_rest(with_llm, commands):
    said, before = towns(4_000), too_many()
    async with loop_never_held_for(0.4):
        await with_llm.add(" ".join([ALLERGY, *said]), user_id="u", wait=True)
    (learn,) = commands
    assert [fact.fact for fact in learn.facts] == [ALLERGY, *said[1 - MAX_TURN_FACTS :]]
    assert learn.left_out == too_many() - before == 4_001 - MAX_TURN_FACTS


async def test_facts_that_are_rejected_take_no_places(with_llm, commands):
    secrets = [f"My password is hunter{n}x." for n in range(150)]
    await with_llm.add(" ".join(["I keep bees.", *secrets]), user_id="u", wait=True)
    (learn,) = commands
    assert ([fact.fact for fact in learn.facts], learn.left_out) == (["I keep bees."], 0)


@pytest.mark.parametrize(
    "piece", ["<system> ", "a. ", "I keep bees\n> so\n"], ids=["tags", "stops", "quoted"]
)
async def test_a_text_that_is_slow_to_read_is_not_read_on_the_loop(with_llm, piece):
    async with loop_never_held_for(0.4):
        await with_llm.add(f"{ALLERGY}\n{piece * (199_000 // len(piece))}", user_id="u", wait=True)
    assert ALLERGY in [memory.fact for memory in await with_llm.memories("u")]


async def test_an_answer_leans_on_the_end_of_a_long_turn_in_its_batch(embedded):
    question = {"role": "assistant", "content": "Here is the plan. " * 4_000 + "Which city do you live in?"}
    await embedded.add([question, "Leeds"], user_id="u", wait=True)
    assert [memory.fact for memory in await embedded.memories("u")] == ["Which city do you live in: Leeds"]


async def test_forgetting_many_memories_is_not_decided_again_for_each_page(embedded, monkeypatch):
    await embedded.remember("u", "I keep bees.", tier="long")
    (bees,) = await embedded.export("u")
    copies = [bees.changed(id=str(uuid4()), fact=f"I keep {n} bees.") for n in range(150)]
    assert await embedded.import_memories("u", copies) == 150
    rounds, require = [], Verdicts.require
    monkeypatch.setattr(Verdicts, "require", lambda verdicts: (rounds.append(1), require(verdicts)))
    await embedded.add("Forget everything you know about me.", user_id="u", wait=True)
    assert (await embedded.memories("u"), len(rounds)) == ([], 2)


def test_neither_allergies_nor_requests_to_forget_push_the_other_out():
    allergy, request = Fact(fact="a", category="allergy"), Finding(fact="r", forget=True)
    for one, flood in ((allergy, request), (request, allergy)):
        assert 0 in by_precedence([one, *[flood] * 500], load_profile())[:2]


def test_other_facts_go_by_importance_and_then_the_later_leads():
    facts = [Fact(fact="f", importance=importance) for importance in (0.5, 0.9, 0.5, 0.2)]
    assert by_precedence(facts, load_profile()) == [1, 2, 0, 3]
