"""Finds where a reply must go, from a record's body or from the headers of the common frameworks."""

from collections.abc import Mapping
from typing import Any

from ebbing.schemas import MAX_ID_CHARS, Invalid, Origin, Reply, ReturnAddress

from .sender import Outgoing, Sender
from .topics import Topics

_CORRELATION_HEADERS = ("kafka_correlationId", "correlation_id")
_TOPIC_HEADERS = ("kafka_replyTopic", "reply_to")
PARTITION_HEADER = "kafka_replyPartition"


def _partition(raw: bytes | None) -> int | None:
    """NestJS sends decimal text and Spring four bytes. No real partition's four bytes are all digits."""
    if not raw:
        return None
    if raw.isdigit() and len(raw) < 10:
        return int(raw)
    if len(raw) == 4:
        return int.from_bytes(raw)
    raise Invalid(f"{PARTITION_HEADER}: must be decimal text, or four bytes big-endian")


def _readable(correlation: bytes) -> str:
    return (
        correlation.decode()
        if correlation.isascii() and correlation.decode().isprintable()
        else correlation.hex()
    )


def return_address(body: Any, headers: Mapping[str, bytes], origin: Origin, topics: Topics) -> ReturnAddress:
    """Works on a body that has not been checked, so that an invalid one can be told why."""
    fields = body if isinstance(body, dict) else {}
    named = next(
        (headers[name].decode(errors="replace") for name in _TOPIC_HEADERS if headers.get(name)), None
    )
    topic = named or fields.get("reply_to") or topics["replies"]
    if not isinstance(topic, str) or not topics.allows_reply(topic):
        allowed = (
            f"{topics['replies']}, a topic under {topics['replies.']}, or the request topic's name + .reply"
        )
        raise Invalid(f"reply_to: must be {allowed}")
    echoed = {name: headers[name] for name in _CORRELATION_HEADERS if headers.get(name)}
    given = fields.get("request_id")
    request_id = str(given) if type(given) in (str, int) else ""
    request_id = request_id or next(map(_readable, echoed.values()), str(origin))
    if "kafka_correlationId" in echoed:
        echoed["kafka_nest-is-disposed"] = b"\x00"
    return ReturnAddress(
        topic=topic,
        partition=_partition(headers.get(PARTITION_HEADER)),
        request_id=request_id[:MAX_ID_CHARS],
        headers=tuple((name, value.decode("latin-1")) for name, value in echoed.items()),
    )


async def send_reply(sender: Sender, address: ReturnAddress, reply: Reply) -> None:
    """Raises `NotFound` if there is no such topic or partition, and `Invalid` if the reply is too large."""
    await sender.partitions(address.topic, at_least=(address.partition or 0) + 1)
    headers = [(name, value.encode("latin-1")) for name, value in address.headers]
    value = reply.changed(request_id=address.request_id).wire()
    await sender.send(
        [
            Outgoing(
                address.topic,
                address.request_id,
                value,
                [*headers, ("content-type", b"application/json")],
                address.partition,
            )
        ]
    )
