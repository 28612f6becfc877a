"""One user's backlog holds up no other, and what Kafka deletes unfinished is never lost in silence."""

import asyncio
import json
import time
from contextlib import closing

import httpx
import pytest
from confluent_kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from ebbing.admin.dead_letters import list_letters
from ebbing.admin.expired import expired_records
from ebbing.streams import committed_offsets
from harness.deployments import Deployment
from harness.scripted_llm import ScriptedLLM
from harness.servers import HOST, free_ports
from harness.waiting import eventually

from .kafka.plain import Plain, turn

GONE_BEFORE_US = 3


class Extracting:
    """A worker that only extracts, from `turns` and from `chat`, a topic of someone else's."""

    def __init__(self, deployment, kafka, llm):
        self.deployment, self.kafka, self.llm, self.port = deployment, kafka, llm, free_ports()[0]
        chat = kafka.create("chat")
        kafka.send("chat", *[turn("early", "I keep bees.")] * GONE_BEFORE_US)
        self.delete("chat", GONE_BEFORE_US)
        deployment.env["EBBING_TURN_TOPICS"] = chat
        self.worker = deployment.worker("extract", metrics_port=self.port)

    def delete(self, topic, before):
        """As retention does."""
        place = TopicPartition(self.kafka.prefix + topic, 0, before)
        (deletion,) = self.kafka.admin.delete_records([place]).values()
        deletion.result()

    async def metric(self, name, topic):
        async with httpx.AsyncClient(trust_env=False) as http:
            text = (await http.get(f"http://{HOST}:{self.port}/metrics", timeout=30)).text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        wanted = (f"ebbing_{name}", {"topic": self.kafka.prefix + topic})
        return next((sample.value for sample in samples if (sample.name, sample.labels) == wanted), None)

    async def committed(self, topic):
        commits = await committed_offsets(self.deployment.settings.connection, self.kafka.prefix + "extract")
        return commits.get(f"{self.kafka.prefix}{topic}:0")

    async def finished(self, topic, end):
        await eventually(lambda: self.committed(topic), lambda offset: offset == end, 60)

    async def doctor(self):
        return await expired_records(self.deployment.settings.connection, self.deployment.settings.topics)

    def extracted(self, user):
        commands = [r.body for r in self.kafka.read_to_end("commands") if r.key == user.encode()]
        return [command["turn"]["turn_id"] for command in commands]

    def losses(self, topic):
        letters = [record.body for record in self.kafka.read_to_end("dead-letters")]
        return [
            (letter["origin"]["offset"], letter.get("last_offset"), letter.get("user_id"))
            for letter in letters
            if letter["origin"]["topic"] == self.kafka.prefix + topic
        ]

    async def stall(self, user):
        """The user's later turns wait behind this one, whose call hangs."""
        self.llm.script.append("hang")
        first = self.kafka.send("turns", turn(user, "I keep bees.", "first"))["offset"]
        await eventually(lambda: asyncio.sleep(0, not self.llm.script))
        return first


@pytest.fixture(scope="module")
def it(cluster, tmp_path_factory):
    with (
        ScriptedLLM(record=False) as llm,
        Deployment(tmp_path_factory.mktemp("backlogs"), cluster.env, partitions=1, **llm.env) as deployment,
        closing(Plain(cluster.kafka.address, deployment.topic(""))) as kafka,
    ):
        yield Extracting(deployment, kafka, llm)


def turns(user, count, content="ok"):
    return [turn(user, content, str(n)) for n in range(count)]


async def test_markers_aborted_records_and_a_start_deleted_before_us_are_neither_lag_nor_loss(it, user):
    producer = it.kafka.producer({"transactional.id": user})
    producer.init_transactions()
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        last = it.kafka.send("chat", *turns(user, 3), producer=producer)["offset"]
        end()
    await it.finished("chat", last + 2)
    assert await it.metric("lag_records", "chat") == await it.metric("oldest_waiting_seconds", "chat") == 0
    it.delete("chat", last + 2)
    assert not await it.doctor() and not it.losses("chat")


async def test_parked_turns_are_extracted_once_each_and_in_order(it, user):
    users = [f"{user}-{n}" for n in range(3)]
    it.llm.down = True
    mixed = [each for together in zip(*(turns(u, 400) for u in users), strict=True) for each in together]
    mixed[900]["content"] = "ok " * 60_000
    end = it.kafka.send("turns", *mixed)["offset"] + 1
    await eventually(lambda: it.metric("lag_records", "turns"), lambda lag: lag == len(mixed))
    it.llm.down = False
    await it.finished("turns", end)
    assert all(it.extracted(each) == [str(n) for n in range(400)] for each in users)
    assert await it.metric("lag_records", "turns") == 0


async def test_parked_turns_that_expire_leave_one_letter_and_the_rest_are_extracted(it, user):
    it.llm.down = True
    end = it.kafka.send("turns", *turns(user, 600))["offset"] + 1
    marker = it.kafka.send("turns", "unreadable, so that its letter shows that all has been read")
    it.kafka.dead_letter(marker)
    it.delete("turns", end - 110)
    it.llm.down = False
    await it.finished("turns", end + 1)
    done = [int(turn_id) for turn_id in it.extracted(user)]
    in_ram = len(done) - 110
    assert done == [*range(in_ram), *range(490, 600)]
    letters = [x for x in await list_letters(it.deployment.settings) if x.last_offset]
    assert [(x.origin.offset, x.last_offset, x.user_id) for x in letters] == [
        (end - 600 + in_ram, end - 111, user)
    ]
    assert await it.metric("expired_records_total", "turns") == 490 - in_ram
    assert f"{end - 600 + in_ram} to {end - 111}" in (await it.doctor())[0]


async def test_turns_that_expire_while_backpressure_pauses_their_topic_leave_a_letter(it, user):
    it.llm.down = True
    padded = [json.dumps(turn(f"{user}-{n}", "ok")) + " " * 900_000 for n in range(40)]
    end = it.kafka.send("chat", *padded)["offset"] + 1
    await eventually(lambda: it.metric("oldest_waiting_seconds", "chat"), lambda age: age > 2)
    it.delete("chat", end - 1)
    it.llm.down = False
    await it.finished("chat", end)
    missing = [end - 40 + n for n in range(40) if not it.extracted(f"{user}-{n}")]
    assert it.losses("chat") == [(missing[0], end - 2, None)] and missing[-1] == end - 2


async def test_a_backlog_of_many_or_huge_turns_holds_up_no_other_user_of_its_partition(it, user):
    first = await it.stall(f"{user}-many")
    await it.stall(f"{user}-huge")
    it.kafka.send("turns", *turns(f"{user}-many", 40_000))
    it.kafka.send("turns", *turns(f"{user}-huge", 150, "ok " * 60_000))
    it.kafka.send("turns", turn(user, "I own a loom."))
    sent = time.monotonic()
    it.kafka.wait("commands", lambda record: record.key == user.encode())
    waited = time.monotonic() - sent
    assert await it.metric("oldest_waiting_seconds", "turns") > waited
    assert await it.metric("lag_records", "turns") >= 40_152
    assert await it.committed("turns") == first


async def test_turns_that_expire_while_no_worker_runs_fail_the_doctor_and_then_leave_a_letter(it, user):
    await it.stall(user)
    await asyncio.sleep(1.5)  # a commit interval
    it.worker.kill()
    first, last = await it.committed("turns"), it.kafka.send("turns", *turns(user, 5))["offset"] - 1
    it.delete("turns", last + 1)
    assert f"{first} to {last}" in str(await it.doctor())
    await asyncio.to_thread(it.worker.start)
    await it.finished("turns", last + 2)
    assert it.losses("turns")[-1] == (first, last, None) and it.extracted(user) == ["4"]
    assert await it.metric("expired_records_total", "turns") == last + 1 - first
    assert f"{first} to {last}" in str(await it.doctor())
