"""Finds where a reply must go, from a record's body or from the headers of the common frameworks."""

import re
from collections.abc import Mapping
from typing import Any

from ebbing.schemas import MAX_ID_CHARS, Invalid, Origin, Reply, ReturnAddress, digest

from ..topics import Topics
from .sender import Outgoing, Sender

CORRELATION_HEADERS = ("kafka_correlationId", "correlation_id")
TOPIC_HEADERS = ("kafka_replyTopic", "reply_to")
PARTITION_HEADER = "kafka_replyPartition"
LAST_REPLY_HEADER = "kafka_nest-is-disposed"
MAX_CORRELATION_BYTES = 1024
_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_PRINTABLE = re.compile(rb"[ -~]+")


def _topic(given: Any, headers: Mapping[str, bytes], topics: Topics) -> str:
    named = [headers[name].decode("latin-1") for name in TOPIC_HEADERS if headers.get(name)]
    topic = named[0] if named else given or topics["replies"]
    if isinstance(topic, str) and _TOPIC_NAME.fullmatch(topic) and topics.allows_reply(topic):
        return topic
    raise Invalid(
        f"reply_to: must be {topics['replies']}, a topic under {topics['replies.']}, "
        f"{topics['queries.reply']} or {topics['requests.reply']}"
    )


def _partition(raw: bytes | None) -> int | None:
    """NestJS sends decimal text and Spring four bytes. No real partition's four bytes are all digits."""
    if not raw:
        return None
    if raw.isdigit() and len(raw) < 10:
        return int(raw)
    if len(raw) == 4:
        return int.from_bytes(raw)
    raise Invalid(f"{PARTITION_HEADER}: must be decimal text, or four bytes big-endian")


def _correlations(headers: Mapping[str, bytes]) -> dict[str, bytes]:
    found = {name: headers[name] for name in CORRELATION_HEADERS if headers.get(name)}
    for name, value in found.items():
        if len(value) > MAX_CORRELATION_BYTES:
            raise Invalid(f"{name}: longer than {MAX_CORRELATION_BYTES} bytes")
    return found


def _as_id(correlation: bytes) -> str:
    """A long one is hashed, since two that were cut short could become one request."""
    text = correlation.decode() if _PRINTABLE.fullmatch(correlation) else correlation.hex()
    return text if len(text) <= MAX_ID_CHARS else digest(text)


def return_address(body: Any, headers: Mapping[str, bytes], origin: Origin, topics: Topics) -> ReturnAddress:
    """Works on a body that has not been checked, so that an invalid one can be told why."""
    fields = body if isinstance(body, dict) else {}
    echoed = _correlations(headers)
    given = fields.get("request_id")
    request_id = str(given)[:MAX_ID_CHARS] if type(given) in (str, int) else ""
    request_id = request_id or next(map(_as_id, echoed.values()), str(origin))
    if "kafka_correlationId" in echoed:
        echoed[LAST_REPLY_HEADER] = b"\x00"
    return ReturnAddress(
        topic=_topic(fields.get("reply_to"), headers, topics),
        partition=_partition(headers.get(PARTITION_HEADER)),
        request_id=request_id,
        headers=tuple((name, value.decode("latin-1")) for name, value in echoed.items()),
    )


async def send_reply(sender: Sender, address: ReturnAddress, reply: Reply) -> None:
    """Raises `NotFound` if there is no such topic or partition, and `Invalid` if the reply is too large."""
    await sender.partitions(address.topic, at_least=(address.partition or 0) + 1)
    headers = [(name, value.encode("latin-1")) for name, value in address.headers]
    headers.append(("content-type", b"application/json"))
    value = reply.changed(request_id=address.request_id).wire()
    await sender.send([Outgoing(address.topic, address.request_id, value, headers, address.partition)])
