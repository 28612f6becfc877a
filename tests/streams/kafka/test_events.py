"""What others' tools make of our records."""

import json
from datetime import datetime
from pathlib import Path

import jsonschema
import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event

from .plain import turn

SCHEMAS = Path(__file__).parents[3] / "docs/schemas"
TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def a_life(kafka, user):
    kafka.send("turns", turn(user, "I live in Graz.", "1"), turn(user, "I live in Split.", "2"), key=user)
    (memory,) = kafka.memories(user, "1", "2")
    kafka.ask("queries", {"user_id": user, "q": "Where do I live?", "reinforce": False})
    kafka.do("forget", user, memory_id=memory["id"])
    return kafka.events(user, kafka.do("erase", user)["seq"])


def test_the_cloudevents_sdk_reads_events_as_they_are(kafka, user):
    records = a_life(kafka, user)

    events = [from_kafka_event(KafkaMessage(r.headers, r.key, r.value)) for r in records]

    verbs = {event.get_type().removeprefix("ebbing.") for event in events}
    assert verbs == {"memory.added", "memory.superseded", "memory.forgotten", "turn.applied", "user.erased"}
    assert [event.get_data()["seq"] for event in events] == list(range(1, len(events) + 1))
    assert {event.get_source() for event in events} == {f"/ebbing/{kafka.prefix[:-1]}"}
    assert len({event.get_id() for event in events}) == len(events)
    assert len({record.partition for record in records}) == 1
    for event, record in zip(events, records, strict=True):
        assert record.headers["content-type"] == b"application/cloudevents+json"
        assert event.get_subject() == record.key.decode()
        assert event.get_time() == datetime.fromisoformat(record.body["time"])


@pytest.mark.parametrize(("sent", "carried"), [(TRACE, TRACE), ("not a trace", None)])
def test_a_turns_traceparent_is_on_its_events_and_no_others(kafka, user, sent, carried):
    kafka.send("turns", turn(user, "I keep goats.", "traced"), headers={"traceparent": sent}, key=user)
    kafka.send("turns", turn(user, "I play the oboe.", "untraced"), key=user)
    kafka.memories(user, "traced", "untraced")

    records = kafka.events(user, 4)

    assert [record.body.get("traceparent") for record in records] == [carried, carried, None, None]
    assert records[0].headers.get("traceparent") == (carried and carried.encode())


def test_real_records_fit_the_published_schemas(kafka, user):
    a_life(kafka, user)
    kafka.dead_letter(kafka.send("queries", b"\xff"))
    for topic in ("changes", "replies", "dead-letters"):
        validator = jsonschema.Draft7Validator(json.loads((SCHEMAS / f"{topic}.json").read_text()))
        for record in kafka.wait(topic, bool)[-60:]:
            validator.validate(record.body)
