"""One set of calls, with the same results embedded, over HTTP and over Kafka."""

import json
import os
import subprocess
import sys
from itertools import islice

import pytest

import ebbing
from ebbing.schemas import Invalid, Misconfigured, NotFound

ALLERGY, HOME, JOB = "I am allergic to peanuts.", "I live in Lisbon.", "I work as a nurse."


def facts(memories):
    return [memory.fact for memory in memories]


def test_turns_are_recalled_alike(memory, user):
    turns = [{"role": "user", "content": text, "turn_id": f"t{n}"} for n, text in enumerate([ALLERGY, HOME])]
    assert memory.add(turns, user_id=user, session_id="s", wait=True) == ["t0", "t1"]
    reply = memory.context(user, "Where do I live?", reinforce=False)
    assert facts(reply.memories) == [ALLERGY, HOME]
    assert [line.split("] ", 1)[1] for line in reply.context.splitlines()[1::2]] == [ALLERGY, HOME]
    (home,) = memory.search(user, "Where do I live?", reinforce=False)
    assert type(home) is ebbing.Result
    assert (home.fact, home.tier, home.session_id, home.source_turn_ids) == (HOME, "long", "s", ("t1",))
    assert memory.explain(user, "Where do I live?", home.id).explanation
    assert facts(memory.memories(user, filters={"tier": "immutable"})) == [ALLERGY]
    assert facts(memory.forecast(user, at="2200-01-01T00:00:00Z")) == [HOME]
    assert memory.hits(user) == []


def test_requests_are_answered_alike(memory, user):
    memory.check()
    old, again, new = (memory.remember(user, fact) for fact in (HOME, HOME, "I live in Oslo."))
    assert [old.action, again.action, new.action, new.replaced_id] == [
        "stored",
        "duplicate",
        "replaced",
        old.id,
    ]
    assert memory.correct(user, new.id, "I live in Bergen.").action == "corrected"
    assert facts(memory.history(user, new.id)) == [HOME, "I live in Bergen."]
    assert memory.pin(user, new.id).action == "pinned"
    assert memory.feedback(user, new.id, "used").action == "reinforced"
    mood = memory.remember(user, "I am tired.", tier="session", session_id="s")
    assert memory.end_session(user, "s").count == 1
    assert memory.restore(user, mood.id).action == "restored"
    exported = memory.export(user)
    assert {type(each) for each in exported} == {ebbing.Memory}
    assert memory.import_memories(f"{user}/copy", exported) == 3
    assert memory.forget(user, new.id).count == 2
    assert memory.erase(user).count == 1
    assert memory.export(user) == []
    assert sorted(facts(memory.export(f"{user}/copy"))) == sorted(facts(exported))
    assert [letter for letter in memory.dead_letters() if letter.user_id == user] == []


def test_mistakes_raise_alike(memory, user):
    with pytest.raises(NotFound, match="no memory with that id"):
        memory.forget(user, "nothing")
    with pytest.raises(Invalid, match="top_n"):
        memory.search(user, "home", top_n=0)
    with pytest.raises(Invalid, match="user_id"):
        memory.add(HOME)
    with pytest.raises(Invalid, match="the memory is active"):
        memory.restore(user, memory.remember(user, HOME).id)


def test_changes_are_an_ordinary_iterator(memory, user):
    first = memory.remember(user, HOME)
    with memory.changes(user) as events:
        memory.pin(user, first.id)
        memory.remember(user, JOB)
        assert next(events).verb == "updated"
        assert next(events).data.memory.fact == JOB
    assert list(events) == []
    replayed = islice(memory.changes(user, from_start=True), 3)
    assert [change.verb for change in replayed] == ["added", "updated", "added"]


async def test_a_client_that_is_not_open_says_so(settings, user):
    closed = ebbing.connect(settings)
    async with closed:
        with pytest.raises(Misconfigured, match="already open"):
            await closed.__aenter__()
    for client in (ebbing.connect(settings), closed):
        for call in (
            client.add(HOME, user_id=user),
            client.context(user),
            client.remember(user, HOME),
            client.hits(user),
            client.dead_letters(),
            client.changes().__aenter__(),
        ):
            with pytest.raises(Misconfigured, match=r"not open.*async with"):
                await call


APPLICATION = """
import asyncio, json, sys
import ebbing

async def main(user):
    loop = asyncio.get_running_loop()
    async with ebbing.connect() as memory, memory.changes(user) as events:
        await memory.add("I live in Lisbon.", user_id=user, wait=True)
        answers = await asyncio.gather(*(memory.search(user, "Where do I live?") for _ in range(5)))
        change = await anext(events)
        await memory.hits(user)
    assert asyncio.get_running_loop() is loop
    return [found.fact for answer in answers for found in answer], change.verb

answers = asyncio.run(main(sys.argv[1]))
with ebbing.connect_blocking() as memory:
    memory.changes()
    memory.erase(sys.argv[1])
print(json.dumps([*answers, list(sys.modules)]))
"""
HEAVY = {"faust", "weaviate", "openai", "numpy", "onnxruntime", "tokenizers", "fastapi", "mcp"}
HEAVY |= {"ebbing.models", "ebbing.stores", "ebbing.embedded"}


@pytest.mark.parametrize("transport", ["http", "cluster"])
def test_a_thin_client_runs_in_an_applications_loop_and_imports_nothing_heavy(request, transport, user):
    if transport == "cluster":
        env = request.getfixturevalue("deployment").env
    else:
        env = {"EBBING_URL": request.getfixturevalue("served")}
    command = [sys.executable, "-P", "-W", "error::ResourceWarning", "-c", APPLICATION, user]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    found, verb, modules = json.loads(done.stdout)
    assert (found, verb) == ([HOME] * 5, "added")
    assert HEAVY & set(modules) == set()
