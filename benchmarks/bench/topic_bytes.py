"""What a turn and a recall put on each topic, for sizing Kafka. It is part of `growth`."""

import asyncio
from collections import Counter

from ebbing import Client, Settings
from ebbing.streams import Reader

from .common import Cell, Table, check, facts, queries

_USERS = 10
_EACH = 10


async def _size(settings: Settings, topic: str) -> int:
    size = 0
    async with Reader(settings.connection) as reader:
        await reader.seek(topic)
        async for record in reader.to_end():
            size += len(record.key or b"") + len(record.value or b"")
            size += sum(len(name) + len(value) for name, value in record.headers)
    return size


async def _sizes(settings: Settings) -> Counter[str]:
    topics = settings.topics.specs()
    sizes = await asyncio.gather(*(_size(settings, topic) for topic in topics))
    return Counter({t.removeprefix(settings.topic_prefix): n for t, n in zip(topics, sizes, strict=True)})


async def _settled_sizes(settings: Settings) -> Counter[str]:
    """A recall's hits take effect after its reply."""
    before = None
    while (sizes := await _sizes(settings)) != before:
        before = sizes
        await asyncio.sleep(1)
    return sizes


async def topic_bytes(client: Client, settings: Settings) -> Table:
    users = [f"speaker-{number}" for number in range(_USERS)] * _EACH
    texts = facts(len(users))
    start = await _sizes(settings)
    turns = [{"user_id": u, "role": "user", "content": text} for u, text in zip(users, texts, strict=True)]
    async with client.changes() as events, asyncio.timeout(120):
        await client.add(turns, session_id="first")
        verbs = Counter[str]()
        while verbs["applied"] < len(turns):
            verbs[(await anext(events)).verb] += 1
    written = await _sizes(settings)
    found = [
        len((await client.context(user, question)).memories or ())
        for user, question in zip(users, queries(len(users)), strict=True)
    ]
    check(verbs["added"] and any(found), "nothing was stored or recalled")
    by_turns, by_recalls = written - start, await _settled_sizes(settings) - written
    rows: list[list[Cell]] = [
        [topic, by_turns[topic] / len(users), by_recalls[topic] / len(users)]
        for topic in by_turns + by_recalls
    ]
    note = (
        "Keys, values and headers, uncompressed, without Kafka's framing or replicas."
        f" {len(turns)} turns of {sum(map(len, texts)) / len(texts):.0f} characters on average added"
        f" {verbs['added']} memories; as many recalls returned {sum(found) / len(found):.1f} memories each. A"
        " memory is reinforced at most once an hour, so a recall's share of `changes` depends on the traffic."
    )
    return Table("Bytes on each topic", ["topic", "a turn", "a recall"], rows, note)
