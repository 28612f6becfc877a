"""Where replies go, and what happens when they cannot go there."""

import random
from uuid import uuid4

import pytest
from confluent_kafka import admin

from .plain import until

ASKS = {"queries": {"q": "anything"}, "requests": {"op": "end_session", "session_id": "s"}}
both = pytest.mark.parametrize("topic", ASKS)


def still_answers(kafka, topic, user, origin):
    reply = kafka.ask(topic, {"user_id": user, **ASKS[topic]}, partition=origin["partition"])
    return "error" not in reply


@both
def test_body_fields_name_the_reply_and_its_topic(kafka, topic, user):
    own = kafka.create(f"replies.{user}")
    kafka.send(topic, {"user_id": user, "request_id": 42, "reply_to": own, **ASKS[topic]})

    (reply,) = kafka.replies("42", f"replies.{user}")
    answer = {"queries": {"context", "memories", "omitted", "seq"}, "requests": {"result"}}[topic]
    assert reply.body.keys() == {"schema_version", "request_id", *answer}
    assert reply.body["request_id"] == "42"
    assert reply.headers == {"content-type": b"application/json"}


@both
def test_with_no_id_at_all_the_reply_is_named_by_the_records_place(kafka, topic, user):
    origin = kafka.send(topic, {"user_id": user, **ASKS[topic]})
    assert "error" not in kafka.replies("{topic}:{partition}:{offset}".format(**origin))[0].body


@both
@pytest.mark.parametrize(
    ("id_header", "topic_header", "partition"),
    [
        ("kafka_correlationId", "kafka_replyTopic", b"\0\0\0\1"),
        ("kafka_correlationId", "kafka_replyTopic", b"1"),
        ("correlation_id", "reply_to", b"1"),
    ],
)
def test_headers_route_the_reply_and_any_correlation_id_comes_back_unchanged(
    kafka, topic, user, id_header, topic_header, partition
):
    rng = random.Random(f"{topic}{id_header}{partition}")
    ids = [bytes(range(256)), b"\0", "né".encode(), *(rng.randbytes(size) for size in (16, 16, 1024))]
    ids = [correlation[: 1024 - len(user)] + user.encode() for correlation in ids]
    reply_topic = f"{topic}.reply"
    for correlation in ids:
        headers = {
            id_header: correlation,
            topic_header: kafka.prefix + reply_topic,
            "kafka_replyPartition": partition,
        }
        kafka.send(topic, {"user_id": user, "reply_to": "overruled", **ASKS[topic]}, headers=headers)

    replies = kafka.wait(reply_topic, lambda record: record.headers.get(id_header) in ids, len(ids))
    assert sorted(reply.headers[id_header] for reply in replies) == sorted(ids)
    assert len({reply.body["request_id"] for reply in replies}) == len(ids)
    for reply in replies:
        assert reply.partition == 1
        assert "error" not in reply.body
        assert ("kafka_nest-is-disposed" in reply.headers) == (id_header == "kafka_correlationId")


def test_twenty_replicas_each_find_only_their_own_answers_in_their_partition(kafka, user):
    shared = kafka.create(f"replies.{user}", partitions=20)
    for replica in range(20):
        headers = {"reply_to": shared, "kafka_replyPartition": str(replica)}
        who = {"user_id": f"{user}-{replica}", "request_id": "the same in every replica"}
        fact = {"op": "remember", "fact": f"Sits at desk {replica}", "tier": "long"}
        kafka.send("requests", who | fact, headers=headers)
    receipts = kafka.wait(f"replies.{user}", bool, 20)
    assert {r.partition: r.body["result"]["user_id"] for r in receipts} == {
        n: f"{user}-{n}" for n in range(20)
    }

    for receipt in receipts:
        headers = {"reply_to": shared, "kafka_replyPartition": receipt.partition.to_bytes(4)}
        result = receipt.body["result"]
        query = {"user_id": result["user_id"], "q": "desk", "min_seq": result["seq"], "timeout_ms": 25_000}
        kafka.send("queries", query, headers=headers)
    answers = kafka.wait(f"replies.{user}", lambda record: "result" not in record.body, 20)
    assert sorted((a.partition, [m["fact"] for m in a.body["memories"]]) for a in answers) == [
        (n, [f"Sits at desk {n}"]) for n in range(20)
    ]


@both
@pytest.mark.parametrize("header", [None, "kafka_replyTopic", "reply_to"])
def test_a_reply_never_goes_outside_the_allowed_names(kafka, topic, user, header):
    outside = [f"{user}.reply", f"replies-{user}"]
    names = [kafka.create(name) for name in outside]
    names += [kafka.prefix + name for name in ("changes", "commands", "turns", "replies.a b", "replies.é")]
    names += ["another.replies", f"{kafka.prefix}replies.{'x' * 300}"]
    for name in names:
        body = {"user_id": user, "request_id": user, **ASKS[topic]}
        if header:
            origin = kafka.send(topic, body, headers={header: name})
        else:
            origin = kafka.send(topic, body | {"reply_to": name})
        assert kafka.dead_letter(origin)["cause"].startswith("reply_to: must be")

    assert still_answers(kafka, topic, user, origin)
    for name in [*outside, "changes", "commands", "turns", "replies"]:
        assert user.encode() not in [record.key for record in kafka.read_to_end(name)]


@both
@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"reply_to": "{}replies.nowhere"}, "cannot reply: topic {}replies.nowhere does not exist"),
        ({"kafka_replyPartition": "2"}, "cannot reply: partition 2 of {}replies does not exist"),
        ({"kafka_replyPartition": "first"}, "kafka_replyPartition: must be decimal text"),
        ({"correlation_id": "\x01" * 2_000_000}, "correlation_id: longer than 1024 bytes"),
    ],
)
def test_an_address_that_leads_nowhere_gives_a_dead_letter_and_no_stall(kafka, topic, user, headers, cause):
    headers = {name: value.format(kafka.prefix) for name, value in headers.items()}
    origin = kafka.send(topic, {"user_id": user, **ASKS[topic]}, headers=headers)

    assert kafka.dead_letter(origin)["cause"].startswith(cause.format(kafka.prefix))
    assert still_answers(kafka, topic, user, origin)
    assert "replies.nowhere" not in kafka.topics()


def test_a_request_takes_effect_even_if_its_reply_topic_is_missing(kafka, user):
    request = {"op": "remember", "user_id": user, "fact": "Rows on Fridays"}
    kafka.dead_letter(kafka.send("requests", request | {"reply_to": f"{kafka.prefix}replies.nowhere"}))
    assert kafka.facts(user, min_seq=1) == ["Rows on Fridays"]


def test_a_reply_topic_that_was_deleted_is_not_created_again(kafka, user):
    own = kafka.create(f"replies.{user}")
    query = {"user_id": user, "request_id": user, "reply_to": own}
    kafka.send("queries", query)
    kafka.replies(user, f"replies.{user}")
    kafka.delete(f"replies.{user}")

    # A topic that the worker has not met makes it ask the broker for metadata.
    kafka.send("queries", query | {"reply_to": kafka.create(f"replies.{user}-next")})
    kafka.replies(user, f"replies.{user}-next")

    assert "does not exist" in kafka.dead_letter(kafka.send("queries", query))["cause"]
    assert f"replies.{user}" not in kafka.topics()


@both
def test_a_reply_topic_that_we_may_not_write_gives_a_dead_letter_and_no_stall(kafka, topic, user):
    own = kafka.create(f"replies.{user}")
    resource = (admin.ResourceType.TOPIC, own, admin.ResourcePatternType.LITERAL)
    grant = ("User:ANONYMOUS", "*", admin.AclOperation.DESCRIBE, admin.AclPermissionType.ALLOW)
    only_describe = admin.AclBinding(*resource, *grant)
    kafka.admin.create_acls([only_describe])[only_describe].result()
    until(lambda: kafka.admin.describe_acls(admin.AclBindingFilter(*resource, *grant)).result())

    origin = kafka.send(topic, {"user_id": user, "reply_to": own, **ASKS[topic]})

    assert kafka.dead_letter(origin)["cause"].startswith("cannot reply: Kafka refused us")
    assert still_answers(kafka, topic, user, origin)


def test_an_answer_too_large_for_its_topic_becomes_an_error(kafka, user):
    small = kafka.create(f"replies.{user}", config={"max.message.bytes": 1000})
    seq = kafka.do("remember", user, fact="Hums while cooking", metadata={"note": "x" * 2000})["seq"]
    kafka.send("queries", {"user_id": user, "request_id": user, "reply_to": small, "min_seq": seq})
    assert "ask for fewer" in kafka.replies(user, f"replies.{user}")[0].body["error"]["message"]


@pytest.mark.parametrize(
    ("topic", "body", "cause"),
    [
        ("queries", {"q": "no user"}, "user_id: Field required"),
        ("queries", {"user_id": "u", "top_n": 0}, "top_n: "),
        ("queries", {"user_id": "u", "schema_version": 2}, "schema_version: "),
        ("queries", {"user_id": "u", "filters": {"colour": "red"}}, "filters.colour: "),
        ("queries", {"user_id": "u", "filters": {"x" * 5_000_000: 1}}, "filters.xxx"),
        ("queries", b"{not json", "not JSON"),
        ("queries", [], "record: "),
        ("requests", None, "not JSON"),
        ("requests", {"user_id": "u"}, "'op'"),
        ("requests", {"user_id": "u", "op": "explode"}, "'forget'"),
        ("requests", {"user_id": "u", "op": "forget"}, "memory_id: Field required"),
        ("requests", {"user_id": "u", "op": "remember", "fact": "Hi", "category": "x"}, "category: "),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_is_invalid_gets_a_reply_that_says_why_and_a_dead_letter(kafka, topic, body, cause):
    correlation = uuid4().hex
    origin = kafka.send(topic, body, headers={"correlation_id": correlation})

    error = kafka.replies(correlation)[0].body["error"]
    assert error["code"] == "invalid"
    assert cause in error["message"]
    assert len(error["message"]) <= 1000
    assert kafka.dead_letter(origin)["cause"] == error["message"]
