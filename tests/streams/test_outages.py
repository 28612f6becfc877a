"""Outages wait, and nothing that needs no LLM waits with them."""

import asyncio
import json
import os
from contextlib import ExitStack

import pytest
from aiokafka import AIOKafkaConsumer

from ebbing.agents import once_reachable
from ebbing.schemas import After, DeadlineExceeded, Reply, TurnFailed
from ebbing.streams import Outgoing, Reader, Sender, committed_offsets, create_topics
from harness.deployments import EBBING, Deployment
from harness.scripted_llm import ScriptedLLM
from harness.waiting import eventually


@pytest.fixture(scope="module")
def scripted():
    with ScriptedLLM() as server:
        yield server


@pytest.fixture
def llm(scripted):
    yield scripted
    scripted.down, scripted.latency, scripted.verdict = False, 0, "distinct"
    scripted.requests.clear()


@pytest.fixture(scope="module")
def with_llm(cluster, scripted, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("outages"), cluster.env, **scripted.env) as deployment:
        deployment.running = deployment.worker()
        yield deployment


@pytest.fixture(params=["embedded", "cluster"])
async def client(request, llm, tmp_path):
    with ExitStack() as stack:
        in_cluster = request.param == "cluster"
        deployment = (
            request.getfixturevalue("with_llm")
            if in_cluster
            else stack.enter_context(Deployment(tmp_path, **llm.env))
        )
        async with deployment.client() as connected:
            yield connected


async def test_calls_run_side_by_side_across_users_and_a_prompt_holds_one_user(client, llm, user):
    llm.latency, llm.peak_in_flight = 1, 0
    turns = [
        {"user_id": f"{user}-{u}", "role": "user", "content": f"I own boat u{u}x{n}."}
        for n in range(5)
        for u in range(20)
    ]
    await client.add(turns, wait=True, timeout=90)
    assert llm.peak_in_flight >= 10 and len(llm.requests) < len(turns)
    assert all(sum(f"u{u}x" in json.dumps(request) for u in range(20)) <= 1 for request in llm.requests)
    memories = await client.export(f"{user}-7")
    assert [m.fact for m in sorted(memories, key=lambda m: m.seq)] == [
        f"I own boat u7x{n}." for n in range(5)
    ]


async def test_the_judge_settles_what_the_extractor_never_saw(client, llm, user):
    llm.verdict = "update"
    await client.add("I have a kayak.", user_id=user, wait=True)
    await client.remember(user, "I lost the kayak in a storm.")
    assert [m.fact for m in await client.memories(user)] == ["I lost the kayak in a storm."]


async def test_a_poison_turn_takes_no_other_with_it(client, user):
    with pytest.raises(TurnFailed, match="refus"):
        await client.add(
            ["I keep bees.", "This is POISON.", "I own a loom."], user_id=user, wait=True, timeout=60
        )
    assert sorted(m.fact for m in await client.memories(user)) == ["I keep bees.", "I own a loom."]
    (letter,) = [letter for letter in await client.dead_letters() if letter.user_id == user]
    assert json.loads(letter.record)["content"] == "This is POISON."


async def test_recall_forget_and_erase_work_behind_a_backlog_while_the_llm_is_down(client, llm, user):
    leaver, crowd = f"{user}-leaver", [f"{user}-{n}" for n in range(100)]
    for each in (user, leaver):
        await client.add(["I keep bees.", "I own a loom."], user_id=each, wait=True)
    llm.down = True
    users = [user, leaver, *crowd]
    backlog = await client.publish(
        {"user_id": users[n % 102], "role": "user", "content": "ok"} for n in range(10_000)
    )
    waiting = await client.publish("I sail a dinghy.", user_id=user)
    unclassified = asyncio.create_task(client.remember(user, "Dana fences"))

    async with asyncio.timeout(60):
        (bees,) = await client.search(user, "beekeeping bees", top_n=1, timeout_ms=30_000)
        await client.forget(user, bees.id)
        assert (await client.erase(leaver)).count == 2
    assert [m.fact for m in await client.memories(user)] == ["I own a loom."]
    with pytest.raises(DeadlineExceeded):
        await client.wait(waiting, timeout=0.5)
    assert not unclassified.done() and not [x for x in await client.dead_letters() if x.user_id in users]

    llm.down = False
    await client.wait([*waiting, *(turn for turn in backlog if turn[0] != leaver)], timeout=150)
    assert (await unclassified).action == "stored" and len(await client.memories(user)) == 3


async def test_a_query_that_cannot_be_answered_gets_an_error_by_its_deadline(client, user):
    with pytest.raises(DeadlineExceeded, match="no answer within 1500 ms"):
        await client.search(user, "bees", after=After(turn_id="never sent"), timeout_ms=1500)


async def test_a_partition_is_not_committed_past_a_turn_that_is_still_in_flight(with_llm, llm, user):
    settings, topic = with_llm.settings, with_llm.topic("turns")
    llm.straggle = 6
    llm.script.append("straggler")

    def turn(name):
        body = {"user_id": f"{user}-{name}", "role": "user", "content": "I keep bees.", "turn_id": "t"}
        return Outgoing(topic, "one partition", json.dumps(body).encode())

    async def committed():
        return (await committed_offsets(settings.connection, with_llm.topic("extract"))).get(slow.log, 0)

    async with with_llm.client() as client, Sender(settings.connection) as sender:
        (slow,) = await sender.send([turn("slow")])
        await eventually(lambda: asyncio.sleep(0, llm.in_flight))
        (quick,) = await sender.send([turn("quick")])
        await client.wait([(f"{user}-quick", After(turn_id="t"))])
        await asyncio.sleep(2.5)  # two commit intervals
        assert await committed() <= slow.offset or not llm.in_flight
        await eventually(committed, lambda offset: offset == quick.offset + 1)


async def test_sigterm_drains_and_stale_queries_are_then_refused_without_delaying_live_ones(
    with_llm, llm, user
):
    settings, stale = with_llm.settings, 4_000
    async with (
        with_llm.client() as client,
        Sender(settings.connection) as sender,
        Reader(settings.connection) as reader,
    ):
        llm.latency = 1.5
        accepted = await client.publish("I keep bees.", user_id=user)
        await eventually(lambda: asyncio.sleep(0, llm.in_flight))
        process = with_llm.running.process
        await asyncio.to_thread(with_llm.running.stop)
        assert process.returncode == 0

        await reader.seek(with_llm.topic("queries.reply"), end=True)
        query = {"user_id": user, "q": "bees", "reply_to": with_llm.topic("queries.reply")}

        def asking(request_id, timeout_ms):
            body = json.dumps(query | {"request_id": request_id, "timeout_ms": timeout_ms}).encode()
            return Outgoing(with_llm.topic("queries"), user, body)

        await sender.send(asking(str(n), 100) for n in range(stale))
        await asyncio.sleep(3)
        await asyncio.to_thread(with_llm.running.start)
        await sender.send([asking("live", 30_000)])
        replies = []
        async for record in reader.follow():
            replies.append((record.timestamp, Reply.model_validate_json(record.value)))
            if len(replies) > stale:
                break
        (live,) = [at for at, reply in replies if reply.request_id == "live" and not reply.error]
        assert sum(reply.error.code == "deadline_exceeded" for _, reply in replies if reply.error) == stale
        assert live < max(at for at, _ in replies)
        await client.wait(accepted, timeout=60)
        assert sum("bees" in json.dumps(request) for request in llm.requests) == 1  # finished, not repeated
        assert sum(hit.count for hit in await client.hits(user)) <= 1


async def test_the_http_server_may_start_before_the_first_worker(cluster, tmp_path):
    with Deployment(tmp_path, cluster.env) as fresh:
        server = fresh.process("serve", "--port", "0")
        starting = asyncio.create_task(asyncio.to_thread(server.start))
        await eventually(lambda: asyncio.sleep(0, server.output.exists() and server.output.read_text()))
        assert "does not exist" in server.output.read_text() and not starting.done()
        await once_reachable(create_topics, fresh.settings.connection, fresh.settings.topics)
        await starting


async def test_a_worker_that_cannot_join_its_group_exits_with_an_error(cluster, tmp_path):
    with Deployment(tmp_path, cluster.env) as fresh:
        settings = fresh.settings
        await once_reachable(create_topics, settings.connection, settings.topics)
        options = settings.connection.options() | {"group_id": fresh.topic("evict")}
        async with AIOKafkaConsumer(fresh.topic("ticks"), **options):  # its assignor is not Faust's
            worker = await asyncio.create_subprocess_exec(
                EBBING, "worker", "--role=evict", env=os.environ | fresh.env, stderr=asyncio.subprocess.PIPE
            )
            _, log = await worker.communicate()
    assert worker.returncode == 1 and b"InconsistentGroupProtocol" in log
