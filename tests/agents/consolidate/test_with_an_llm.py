"""The LLM's verdicts, from its answer to the store."""

import json

import pytest

from ebbing import Embedded, Settings
from harness.scripted_llm import ScriptedLLM


@pytest.fixture
def llm():
    with ScriptedLLM() as server:
        yield server


@pytest.fixture
async def memory(llm, tmp_path, clock):
    settings = Settings.load(data=tmp_path, openai_api_key=llm.api_key, openai_base_url=llm.url)
    async with Embedded(settings, clock=clock) as running:
        yield running


@pytest.fixture
def say(llm, memory, clock):
    async def say(text, *later_answers, role="user", **finding):
        llm.requests.clear()
        llm.script += [
            {"facts": [{"turn": 1, "quote": text, "fact": text, "tier": "long"} | finding]},
            *later_answers,
        ]
        clock.advance(seconds=1)
        await memory.add({"role": role, "content": text}, user_id="u", wait=True)
        assert not llm.script
        return {held.fact for held in await memory.memories("u")}

    return say


async def test_one_call_decides_what_is_new_repeated_or_replaced(llm, say):
    await say("I live in Hull")
    assert await say("I reside in Hull", repeats=1) == {"I live in Hull"}
    assert await say("last box unpacked", replaces=[1]) == {"last box unpacked"}
    assert len(llm.requests) == 1


async def test_nothing_is_retired_without_its_word(say):
    await say("I live in Hull", category="home")
    assert len(await say("I moved to York", category="home")) == 2


async def test_a_repeat_with_a_new_number_is_kept(say):
    await say("I take 10 mg")
    assert len(await say("I take 20 mg", repeats=1)) == 2


@pytest.mark.parametrize(("verdict", "count"), [("update", 1), ("distinct", 2)])
async def test_ending_a_safety_fact_takes_a_second_look(llm, say, verdict, count):
    await say("I take warfarin", category="risk")
    assert len(await say("off the thinners", {"verdicts": [verdict]}, replaces=[1])) == count
    assert (
        "off the thinners"
        in json.loads(llm.requests[1]["messages"][1]["content"])[0]["newer"]["user's words"]
    )


async def test_facts_of_one_turn_are_not_judged_against_each_other_but_those_of_a_batch_are(llm, memory):
    llm.verdict = "update"
    await memory.add("I live in Hull. I live in York.", user_id="u", wait=True)
    assert len(await memory.memories("u")) == 2
    await memory.add(["I live in Hull.", "I live in York."], user_id="v", wait=True)
    assert [held.fact for held in await memory.memories("v")] == ["I live in York."]


async def test_the_assistants_deed_is_marked_and_replaces_nothing(llm, memory, say):
    llm.verdict = "update"
    await say("I want a refund for the kettle")
    assert len(await say("I issued a refund for the kettle, RF-1", role="assistant")) == 2
    assert "by the assistant] I issued" in (await memory.context("u", "RF-1")).context


async def test_a_request_to_forget_hides_what_it_covers(memory, say):
    await say("I owe 8k")
    assert await say("drop that money thing", {"forget": [1]}, forget=True) == set()
    assert [held.hidden for held in await memory.export("u")] == [True]


async def test_a_safety_fact_is_hidden_only_if_the_judge_agrees(say):
    await say("I take warfarin", category="risk")
    assert await say("forget the poem", {"forget": []}, forget=True, replaces=[1]) == {"I take warfarin"}


async def test_hidden_words_leave_the_quotes_of_other_facts(llm, memory):
    said, fact = "I owe 8k and live in Ely", {"turn": 1, "tier": "long"}
    llm.script.append(
        {"facts": [fact | {"quote": said, "fact": text} for text in ("User owes 8k", "User lives in Ely")]}
    )
    await memory.add(said, user_id="u", wait=True)
    llm.script += [
        {"facts": [fact | {"quote": "forget the 8k", "fact": "-", "forget": True}]},
        {"forget": [1]},
    ]
    await memory.add("forget the 8k", user_id="u", wait=True)
    assert "8k" not in (reply := await memory.context("u", "Ely")).model_dump_json(
        include={"memories": {0: {"quote", "fact"}}}
    )
    assert "Ely" in reply.context


async def test_a_lone_turn_of_a_user_with_200_memories_stays_under_1500_tokens(llm, memory, say):
    await say("I work at the Brightwater cannery", category="work")
    await memory.add(
        [f"I collect {n} kinds of pressed alpine flowers." for n in range(200)], user_id="u", wait=True
    )
    await memory.add({"role": "assistant", "content": "word " * 500}, user_id="u", wait=True)
    await say("handed my badge back yesterday, last shift done")
    request = llm.requests[0]
    sent = "".join(message["content"] for message in request["messages"]) + json.dumps(
        request["response_format"]
    )
    assert "Brightwater" in sent and len(sent) / 4 < 1_500
