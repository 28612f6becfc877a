"""The example auditor's copy equals the store."""

import json
import os
import random
import runpy
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness.deployments import Deployment

from .plain import Plain, turn, until

AUDITOR = Path(__file__).parents[3] / "examples/kafka/auditor.py"
auditor = runpy.run_path(str(AUDITOR))
Copy = auditor["Copy"]
USERS = ("ann", "bo", "cy")


class WithoutTombstones(Copy):
    def tombstone(self, key, written_at):
        pass


def rows(db):
    return {(user, key): json.loads(memory) for user, key, _, memory in db.execute("SELECT * FROM memories")}


async def store(deployment, kafka):
    seqs = {user: kafka.do("end_session", user, session_id="unused")["seq"] for user in USERS}
    async with deployment.client() as client:
        for user, seq in seqs.items():
            await client.ask({"user_id": user, "min_seq": seq})
        return {(u, m.id): m.model_dump(mode="json") for u in USERS for m in await client.export(u)}


def first_act(kafka):
    said = ["I live in Graz.", "I keep goats.", "I live in Split.", "I keep goats."]
    for user in USERS:
        kafka.send("turns", *(turn(user, text, str(n)) for n, text in enumerate(said)), key=user)
        kafka.memories(user, "0", "1", "2", "3")
        kafka.do("remember", user, fact="Feels tired", tier="session", session_id="s")
        kafka.do("end_session", user, session_id="s")


def second_act(kafka):
    ids = {memory["fact"]: memory["id"] for memory in kafka.memories("ann")}
    kafka.do("correct", "ann", memory_id=ids["I keep goats."], fact="I keep sheep.")
    assert kafka.do("forget", "ann", memory_id=ids["I live in Split."])["count"] == 2
    kafka.do("erase", "bo")
    kafka.send("turns", turn("bo", "I play the oboe.", "back"))
    assert kafka.facts("bo", "back") == ["I play the oboe."]


def compacted(kafka):
    with closing(Plain(kafka.config["bootstrap.servers"], kafka.prefix)) as fresh:
        events = [record.body for record in fresh.read_to_end("changes") if record.value]
    subjects = [event["subject"] for event in events]
    return len(subjects) == len(set(subjects)) and "ebbing.memory.forgotten" not in str(events)


async def test_the_copy_equals_the_store_live_replayed_and_from_a_compacted_topic(cluster, tmp_path):
    with (
        Deployment(tmp_path, cluster.env, audit_window_seconds=1, erasure_target_seconds=4) as deployment,
        closing(Plain(cluster.env["EBBING_KAFKA"], deployment.topic(""))) as kafka,
        closing(auditor["connect"](cluster.env["EBBING_KAFKA"])) as consumer,
    ):
        deployment.worker()
        topic = deployment.topic("changes")
        # A second's window is too short for a busy machine, so compaction waits until the live copy is checked.
        kafka.configure("changes", {"cleanup.policy": "delete"})
        live, stale = WithoutTombstones(tmp_path / "live.db"), Copy(tmp_path / "stale.db")
        first_act(kafka)
        for copy in (live, stale):
            copy.catch_up(consumer, topic)
            assert rows(copy.db) == await store(deployment, kafka)

        second_act(kafka)
        expected = await store(deployment, kafka)
        assert {memory["status"] for memory in expected.values()} == {"active", "superseded", "evicted"}
        live.catch_up(consumer, topic)
        assert rows(live.db) == expected

        events = [record.body for record in kafka.read_to_end("changes") if record.value]
        for seed in range(20):
            shuffled = Copy(":memory:")
            for event in random.Random(seed).sample(events * 2, 2 * len(events)):
                shuffled.apply(event)
            assert rows(shuffled.db) == expected

        kafka.configure("changes", {"cleanup.policy": "compact"})
        until(lambda: compacted(kafka), seconds=60)
        late = WithoutTombstones(tmp_path / "late.db")
        late.catch_up(consumer, topic)
        assert rows(late.db) == expected

        command = [sys.executable, AUDITOR, tmp_path / "stale.db", "--once"]
        subprocess.run(command, env=os.environ | deployment.env, check=True, timeout=60)  # noqa: ASYNC221
        assert rows(sqlite3.connect(tmp_path / "stale.db")) == expected


def added(user, key, seq):
    data = {"user_id": user, "seq": seq, "memory_id": key, "memory": {"id": key}}
    return {"type": "ebbing.memory.added", "data": data}


def test_an_erasure_published_again_late_spares_what_came_after_it():
    erased = {"type": "ebbing.user.erased", "data": {"user_id": "ann", "seq": 2}}
    copy = Copy(":memory:")
    for event in (added("ann", "old", 1), erased, added("ann", "new", 3), added("ann", "old", 1), erased):
        copy.apply(event)
    assert list(rows(copy.db)) == [("ann", "new")]


@pytest.mark.parametrize(("age", "left"), [(0, 1), (8 * 86_400, 0)])
def test_a_tombstone_counts_only_once_compaction_may_have_taken_its_event(age, left):
    copy = Copy(":memory:")
    copy.apply(added("ann", "m", 1))
    copy.tombstone("m", time.time() - age)
    assert len(rows(copy.db)) == left
