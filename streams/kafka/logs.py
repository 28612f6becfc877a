"""Reads our own records back: change events, dead letters and the hit table."""

import json
import logging
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ebbing.schemas import Change, DeadLetter, HitCount, hits_owner

from ..topics import Topics
from .connection import Connection
from .reader import Reader

M = TypeVar("M", bound=BaseModel)
log = logging.getLogger("ebbing")


def _read(kind: type[M], record: Any) -> M | None:
    try:
        return None if record.value is None else kind.model_validate_json(record.value)
    except ValidationError:
        log.error("skipped a foreign record at %s:%d:%d", record.topic, record.partition, record.offset)
        return None


async def _decoded(kind: type[M], records: AsyncIterator[Any]) -> AsyncIterator[M]:
    async for record in records:
        if item := _read(kind, record):
            yield item


def change_in(record: Any) -> Change | None:
    return _read(Change, record)


def changes_in(records: AsyncIterator[Any]) -> AsyncIterator[Change]:
    """The events, without the tombstones."""
    return _decoded(Change, records)


async def dead_letters(connection: Connection, topics: Topics) -> AsyncIterator[DeadLetter]:
    async with Reader(connection) as reader:
        await reader.seek(topics["dead-letters"])
        async for letter in _decoded(DeadLetter, reader.to_end()):
            yield letter


async def hit_counts(connection: Connection, topics: Topics, user_id: str, since: datetime) -> list[HitCount]:
    """Folds the user's partition of the table's changelog, so that no worker has to serve its table."""
    owner, counts = hits_owner(user_id).encode(), {}
    async with Reader(connection) as reader:
        await reader.seek(topics.hit_table, key=user_id, since=since)
        async for record in reader.to_end():
            if owner in record.key:
                (_, memory_id), (start, _) = json.loads(record.key)
                counts[start, memory_id] = json.loads(record.value)["count"] if record.value else 0
    return [
        HitCount(memory_id=memory_id, window_start=datetime.fromtimestamp(start, UTC), count=count)
        for (start, memory_id), count in sorted(counts.items())
        if count and start >= since.timestamp()
    ]
