"""Reads at exact offsets, where a `Reader` would fetch too much or step over what has been deleted."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from ebbing.schemas import Unavailable

from .aiokafka_patches import close_consumer
from .connection import Connection, reaching_kafka, started

_RECORDS_AT_ONCE = 500
_FURTHEST_SCAN = 1_000
"""To a record further ahead than this, a new fetch is quicker than reading on."""


class Fetcher:
    """For one task at a time. A partition is any pair of a topic and a number."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ahead: deque[Any] = deque()
        self._known_starts: dict[Any, int] = {}

    async def __aenter__(self) -> Self:
        self._consumer = AIOKafkaConsumer(
            **self._connection.options(),
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=50,  # a seek waits out the fetch in flight
        )
        await started(self._consumer, partial(close_consumer, self._consumer), self._connection)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(close_consumer(self._consumer))

    async def starts(self, partitions: Iterable[tuple[str, int]]) -> dict[Any, int]:
        """The first offset that each still has."""
        async with reaching_kafka():
            return dict(await self._consumer.beginning_offsets([TopicPartition(*tp) for tp in partitions]))

    async def span(self, partition: tuple[str, int], since: float) -> range:
        """The offsets of the records from that time on."""
        place = TopicPartition(*partition)
        async with reaching_kafka():
            end = (await self._consumer.end_offsets([place]))[place]
            first = (await self._consumer.offsets_for_times({place: max(int(since * 1000), 0)}))[place]
        return range(first.offset if first else end, end)

    async def batches(self, partition: tuple[str, int], offsets: range) -> AsyncIterator[list[Any]]:
        """The records in this range, and perhaps some after it. Raises `Unavailable` if they go meanwhile."""
        place = TopicPartition(*partition)
        self._seek(place, offsets.start)
        while (position := await self._consumer.position(place)) < offsets.stop:
            async with reaching_kafka():
                batch = await self._read_on(place, position)
            if batch is None:
                raise Unavailable(f"{place.topic}:{place.partition} no longer has offset {position}")
            if batch:
                yield batch

    async def records_at(self, partition: tuple[str, int], offsets: Iterable[int]) -> list[Any]:
        """Of these ascending offsets, the records that still exist."""
        place, found = TopicPartition(*partition), []
        await asyncio.sleep(0)  # what is already fetched, or known to be gone, comes without a pause
        for offset in offsets:
            if offset >= self._known_starts.get(place, 0) and (record := await self._at(place, offset)):
                found.append(record)
        return found

    async def _at(self, place: Any, offset: int) -> Any:
        assigned = place in self._consumer.assignment()
        if not (assigned and 0 <= offset - await self._next(place) <= _FURTHEST_SCAN):
            self._seek(place, offset)
        while await self._next(place) <= offset:
            if not self._ahead:
                async with reaching_kafka():
                    batch = await self._read_on(place, offset)
                if batch is None:
                    return None
                self._ahead.extend(batch)
            elif (record := self._ahead.popleft()).offset == offset:
                return record
        return None

    async def _next(self, place: Any) -> int:
        return int(self._ahead[0].offset if self._ahead else await self._consumer.position(place))

    def _seek(self, place: Any, offset: int) -> None:
        if place not in self._consumer.assignment():
            self._consumer.assign([place])
        self._consumer.seek(place, offset)
        self._ahead.clear()

    async def _read_on(self, place: Any, wanted: int) -> list[Any] | None:
        """None if the partition no longer reaches to `wanted`."""
        await asyncio.sleep(0)  # records that are already fetched come without a pause
        try:
            batches = await self._consumer.getmany(place, timeout_ms=200, max_records=_RECORDS_AT_ONCE)
        except OffsetOutOfRangeError:
            self._known_starts |= await self.starts([place])
            if not self._known_starts[place] <= wanted < (await self._consumer.end_offsets([place]))[place]:
                return None
            self._seek(place, wanted)
            return []
        return list(batches.get(place, ()))
