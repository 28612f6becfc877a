"""The hit table's restore: it reads only what matters, and neither its length nor a join ends a worker."""

import asyncio
import json
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from ebbing.agents import once_reachable
from ebbing.schemas import digest, hits_owner
from ebbing.streams import (
    KafkaOutbox,
    Replier,
    Role,
    Sender,
    Supervisor,
    committed_offsets,
    create_topics,
    partition_of,
    supervisor,
)
from ebbing.streams.role import AS_BYTES
from harness.deployments import Deployment
from harness.waiting import eventually

from .kafka.plain import Plain

CHANGELOG = "reinforce-hits-changelog"
WINDOW = 10**8  # so that none ends during a test
PARTITIONS = 2


@pytest.fixture
async def fresh(cluster, tmp_path):
    profile = tmp_path / "profile.toml"
    profile.write_text(f"hit_window_seconds = {WINDOW}\n")
    with Deployment(tmp_path, cluster.env, partitions=PARTITIONS, profile=profile) as deployment:
        await once_reachable(create_topics, deployment.settings.connection, deployment.settings.topics)
        yield deployment


@pytest.fixture
def kafka(fresh):
    with closing(Plain(fresh.env["EBBING_KAFKA"], fresh.topic(""))) as client:
        yield client


def key(user, memory_id):
    start = float(time.time() // WINDOW * WINDOW)
    return json.dumps([[hits_owner(user), memory_id], [start, start + WINDOW - 0.1]])


def tally(count, *request_ids):
    return {"count": count, "first": -1, "last": -1, "requests": [digest(r)[:10] for r in request_ids]}


def hit(user, request_id, *memory_ids, **fields):
    at = datetime.now(UTC).isoformat()
    return {"user_id": user, "request_id": request_id, "memory_ids": memory_ids, "at": at, **fields}


def place(user):
    return {"partition": partition_of(user, PARTITIONS)}


async def counts_after(deployment, last_hit, user):
    def commits():
        return committed_offsets(deployment.settings.connection, deployment.topic("reinforce"))

    log = f"{last_hit['topic']}:{last_hit['partition']}"
    await eventually(commits, lambda offsets: offsets.get(log, 0) > last_hit["offset"], 60)
    async with deployment.client() as client:
        return {count.memory_id: count.count for count in await client.hits(user)}


async def test_a_join_during_a_restore_ends_no_worker_and_changes_no_count(fresh, kafka):
    users = ["ann", "bob", "cy", "di"]
    assert {partition_of(user, PARTITIONS) for user in users} == {0, 1}
    producer, value = (
        kafka.producer({"linger.ms": 20, "queue.buffering.max.messages": 0}),
        json.dumps(tally(1)),
    )
    crowd = [key("crowd", str(n)) for n in range(1_000)]
    for n in range(300_000):
        producer.produce(kafka.prefix + CHANGELOG, value, crowd[n % 1_000], partition=n % PARTITIONS)
    producer.flush()
    last = {}
    for user in users:
        kafka.send(CHANGELOG, tally(5, "old"), key=key(user, "m"), **place(user))
        last[user] = kafka.send("hits", hit(user, "old", "m"), hit(user, "new", "m"), **place(user))

    workers = [fresh.process("worker", "--role=reinforce") for _ in range(2)]

    async def start(worker, delay):
        await asyncio.sleep(delay)
        await asyncio.to_thread(worker.start)

    async with asyncio.timeout(45):
        await asyncio.gather(start(workers[0], 0), start(workers[1], 1.5))
    await asyncio.to_thread(workers[0].stop)
    for user in users:
        last[user] = kafka.send("hits", hit(user, "new", "m"), hit(user, "newer", "m"), **place(user))
    for user in users[:2]:
        assert await counts_after(fresh, last[user], user) == {"m": 7}
    erased = kafka.send("hits", hit("cy", "erase", erased=True), **place("cy"))
    assert await counts_after(fresh, erased, "cy") == {}
    assert workers[1].process.poll() is None


async def test_what_was_written_before_the_kept_windows_is_not_read(fresh, kafka):
    kafka.configure(CHANGELOG, {"message.timestamp.type": "CreateTime", "retention.ms": "-1"})
    long_ago = int((time.time() - 4 * WINDOW) * 1000)
    await eventually(lambda: asyncio.to_thread(_backdated, kafka, long_ago))
    kafka.send(CHANGELOG, tally(5), key=key("ann", "unread"), timestamp=long_ago, **place("ann"))
    kafka.send(CHANGELOG, tally(5), key=key("ann", "read"), **place("ann"))
    kafka.configure(CHANGELOG, {"message.timestamp.type": "LogAppendTime"})
    last = kafka.send("hits", hit("ann", "new", "unread", "read"), **place("ann"))
    await asyncio.to_thread(fresh.worker, "reinforce")
    assert await counts_after(fresh, last, "ann") == {"unread": 1, "read": 6}


def _backdated(kafka, timestamp):
    """Whether the broker has taken up the new setting. It is tried on the other partition."""
    producer, stored = kafka.producer(), []
    options = {"partition": 1 - place("ann")["partition"], "timestamp": timestamp}
    producer.produce(
        kafka.prefix + CHANGELOG, None, "probe", on_delivery=lambda _, m: stored.append(m), **options
    )
    producer.flush()
    return stored[0].timestamp()[1] == timestamp


async def test_records_wait_for_a_preparation_and_its_progress_counts_as_not_stuck(fresh, kafka, monkeypatch):
    monkeypatch.setattr(supervisor, "_STUCK_AFTER_SECONDS", 4)
    connection, topics, seen, stop = fresh.settings.connection, fresh.settings.topics, [], asyncio.Event()
    kafka.send("ticks", {})
    async with Sender(connection) as sender:
        outbox = KafkaOutbox(connection, topics, sender)
        role = Role("evict", connection, topics, outbox, Replier(sender, outbox), fresh.folder)

        async def slowly():
            for _ in range(45):
                role.progressed_at = time.monotonic()
                await asyncio.sleep(0.1)
            seen.append("prepared")

        role.on_assign += [seen.append, lambda _: role.prepare(slowly())]

        @role.app.agent(role.app.topic(topics["ticks"], **AS_BYTES))
        async def ticks(stream):
            async for _ in role.deliveries(stream):
                seen.append("delivered")
                stop.set()

        await Supervisor([role], lambda: None).run(stop, lambda: None)
    assert seen[-3:] == [{(topics["ticks"], 0)}, "prepared", "delivered"]
