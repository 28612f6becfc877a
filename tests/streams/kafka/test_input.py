"""Turns and queries as producers really send them."""

import base64
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from .plain import turn

PRODUCER = Path(__file__).parents[3] / "examples/kafka/producer.py"
SAID = ["I keep goats.", "I play the oboe.", "I work as a welder."]


def test_the_example_producer_publishes_each_line(kafka, deployment, user):
    lines, env = "\n\n".join(SAID), os.environ | deployment.env
    output = subprocess.check_output([sys.executable, PRODUCER, user], input=lines, env=env, text=True)
    assert output.startswith("3 turns accepted")
    after = [{"turn_id": number, "session_id": output.split()[-1]} for number in range(3)]
    assert kafka.facts(user, after=after) == SAID


@pytest.mark.parametrize("key", [None, b"\xff\x00 not the user"])
def test_one_users_turns_and_queries_may_land_on_any_partition(kafka, user, key):
    for partition in range(3):
        kafka.send("turns", turn(user, SAID[partition], f"own{partition}"), partition=partition, key=key)
        kafka.send("turns", turn(user, "I live in Tartu.", f"same{partition}"), partition=partition, key=key)
    after = [{"turn_id": f"{kind}{partition}"} for kind in ("own", "same") for partition in range(3)]
    query = {"user_id": user, "view": "list", "after": after, "timeout_ms": 25_000}

    for partition in range(3):
        memories = kafka.ask("queries", query, partition=partition, key=key)["memories"]
        statements = {memory["fact"]: len(memory["source_turn_ids"]) for memory in memories}
        assert (len(memories), statements) == (4, dict.fromkeys(SAID, 1) | {"I live in Tartu.": 3})


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_batches_are_read(kafka, user, codec):
    # The library sends a batch as it is unless compressing makes it smaller, hence the padding.
    options = {"producer": kafka.producer({"compression.type": codec, "linger.ms": 50}), "key": user}
    padding = {"padding": "x" * 2000}
    kafka.send("turns", *(turn(user, text, str(n), **padding) for n, text in enumerate(SAID)), **options)
    assert kafka.facts(user, "0", "1", "2") == SAID
    assert kafka.ask("queries", {"user_id": user, "q": "oboe", **padding}, **options)["memories"]
    assert (
        kafka.ask("requests", {"op": "erase", "user_id": user, **padding}, **options)["result"]["count"] == 3
    )


def test_an_aborted_transaction_has_no_effect(kafka, user):
    producer = kafka.producer({"transactional.id": user})
    options = {"producer": producer, "partition": 0}
    kafka.do("remember", user, fact="Keeps bees")
    producer.init_transactions(30)
    producer.begin_transaction()
    kafka.send("turns", turn(user, "I own a yacht.", "aborted"), **options)
    kafka.send("requests", {"op": "erase", "user_id": user}, **options)
    producer.abort_transaction(30)
    producer.begin_transaction()
    kafka.send("turns", turn(user, "I keep goats.", "committed"), **options)
    kafka.send(
        "requests", {"op": "end_session", "user_id": user, "session_id": "s", "request_id": user}, **options
    )
    producer.commit_transaction(30)

    seq = kafka.replies(user)[0].body["result"]["seq"]
    assert kafka.facts(user, "committed", min_seq=seq) == ["I keep goats.", "Keeps bees"]


def test_integer_ids_content_parts_and_unknown_fields_are_taken(kafka):
    user = time.time_ns()
    parts = [
        {"type": "text", "text": "I keep goats."},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}},
        {"type": "text", "text": "I play the oboe."},
    ]
    kafka.send("turns", turn(user, parts, 7, locale="et", client={"build": [1, 2]}))
    assert kafka.facts(user, 7, mood="curious") == kafka.facts(str(user), "7") == SAID[:2]


def test_every_form_of_timestamp_gives_the_same_moment(kafka, user):
    then = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=5)
    seconds = int(then.timestamp())
    iso = [then.astimezone(timezone(timedelta(hours=-7))).isoformat(), f"{then:%FT%TZ}", f"{then:%F %T}"]
    for number, form in enumerate([*iso, seconds, float(seconds), str(seconds), seconds * 1000]):
        kafka.send("turns", turn(f"{user}-{number}", SAID[0], timestamp=form))
        (memory,) = kafka.memories(f"{user}-{number}", "1")
        assert datetime.fromisoformat(memory["created_at"]) == then, form


@pytest.mark.parametrize("topic", ["turns", "web-chat"])
def test_a_future_timestamp_counts_as_now(kafka, user, topic):
    soon = int(time.time() + 1800) * 1000
    kafka.send(topic, turn(user, SAID[0], timestamp="2999-01-01T00:00:00Z"), timestamp=soon)
    (memory,) = kafka.memories(user, "1")
    assert datetime.fromisoformat(memory["created_at"]) <= datetime.now(UTC)


def test_several_turn_topics_feed_one_memory(kafka, user):
    topics = ["turns", "web-chat", "voice-chat"]
    for topic, text in zip(topics, SAID, strict=True):
        kafka.send(topic, turn(user, text, topic))
    assert kafka.facts(user, *topics) == SAID


def test_a_turn_without_an_id_is_named_by_its_place(kafka, user):
    origin = kafka.send("turns", {"user_id": user, "role": "Human", "content": SAID[0]})
    assert kafka.facts(user, "{topic}:{partition}:{offset}".format(**origin)) == SAID[:1]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"hello", "not JSON"),
        (None, "not JSON"),
        (b"", "not JSON"),
        (b"null", "record: "),
        (b"\x00\x00\x00\x00\x07\xff\xfe", "not JSON"),
        (b"[" * 100_000, "recursion limit"),
        (
            b'{"user_id":"u","role":"user","content":"","metadata":%b1%b}' % (b'{"a":' * 17, b"}" * 17),
            "deeper",
        ),
        (b'{"user_id":"u","role":"user","content":"%b"}' % (b"x" * 200_001), "content: "),
        (b'{"role":"user","content":"Hi"}', "user_id: Field required"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unreadable_turn_is_set_aside_whole_and_the_stream_goes_on(kafka, user, value, cause):
    origin = kafka.send("turns", value, partition=0)
    kafka.send("turns", turn(user, SAID[0]), partition=0)

    letter = kafka.dead_letter(origin)
    assert cause in letter["cause"]
    decode = {"utf-8": str.encode, "base64": base64.b64decode}[letter["encoding"]]
    assert (None if letter["record"] is None else decode(letter["record"])) == value
    assert kafka.facts(user, "1") == SAID[:1]
