"""Reads topics outside any consumer group."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from copy import copy
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import READ_UNCOMMITTED

from ebbing.schemas import Offsets, Origin, Unavailable

from ..topics import partition_of
from .aiokafka_patches import close_consumer
from .connection import Connection, reaching_kafka, started


class Reader:
    def __init__(self, connection: Connection, *, committed_only: bool = False) -> None:
        self._connection = connection
        self._isolation = "read_committed" if committed_only else "read_uncommitted"
        self._ends: dict[Any, int] = {}

    async def __aenter__(self) -> Self:
        self._consumer = AIOKafkaConsumer(
            **self._connection.options(),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level=self._isolation,
        )
        await started(self._consumer, partial(close_consumer, self._consumer), self._connection)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(close_consumer(self._consumer))

    async def partitions(self, *topics: str) -> list[Any]:
        async with reaching_kafka():
            metadata = await self._consumer._client.fetch_all_metadata()
        for topic in topics:
            if not metadata.partitions_for_topic(topic):
                raise Unavailable(
                    f"topic {topic} does not exist: `ebbing worker` creates it at its first start"
                )
        return [TopicPartition(t, p) for t in topics for p in sorted(metadata.partitions_for_topic(t))]

    async def ends(self, partitions: Sequence[Any]) -> dict[Any, int]:
        """With `committed_only`, they stop at the first open transaction."""
        async with reaching_kafka():
            return dict(await self._consumer.end_offsets(partitions)) if partitions else {}

    async def high_water(self, partitions: Sequence[Any]) -> dict[Any, int]:
        """The ends, open transactions included."""
        fetcher = copy(self._consumer._fetcher)
        fetcher._isolation_level = READ_UNCOMMITTED
        async with reaching_kafka():
            return dict(await fetcher.end_offsets(partitions, 30_000))

    async def position(self, partition: Any) -> int:
        return int(await self._consumer.position(partition))

    async def end_offsets(self, *topics: str) -> Offsets:
        ends = await self.ends(await self.partitions(*topics))
        return {f"{tp.topic}:{tp.partition}": offset for tp, offset in ends.items() if offset}

    async def first_after(
        self, partitions: Sequence[Any], moment: datetime, beside: Origin, skew: timedelta
    ) -> dict[Any, int]:
        """The first offsets after a moment on the clock of `beside`'s broker. Another's may be `skew` ahead."""
        async with reaching_kafka():
            leader = (await self._consumer._client.fetch_all_metadata()).leader_for_partition
            own = leader(TopicPartition(beside.topic, beside.partition))
            times = {tp: moment + skew * (leader(tp) != own) for tp in partitions}
            found = await self._consumer.offsets_for_times(
                {tp: round(at.timestamp() * 1000) + 1 for tp, at in times.items()}
            )
        return {tp: first.offset for tp, first in found.items() if first}

    async def seek(
        self, topic: str, *, key: str | None = None, since: datetime | None = None, end: bool = False
    ) -> int:
        """Go to the start, to a time or to the end of a topic, or of one key's partition, which is returned."""
        partitions = await self.partitions(topic)
        if key is not None:
            partitions = [partitions[partition_of(key, len(partitions))]]
        async with reaching_kafka():
            self._consumer.assign(partitions)
            self._ends = await self._consumer.end_offsets(partitions)
            starts = self._ends if end else await self._starts(partitions, since)
        for partition, offset in starts.items():
            self._consumer.seek(partition, offset)
        return int(partitions[0].partition)

    def seek_ranges(self, ranges: Mapping[Any, range]) -> None:
        """Have `to_end` read just these offsets of these partitions."""
        self._ends = {TopicPartition(*tp): offsets.stop for tp, offsets in ranges.items()}
        self._consumer.assign(list(self._ends))
        for tp, offsets in ranges.items():
            self._consumer.seek(TopicPartition(*tp), offsets.start)

    async def _starts(self, partitions: Iterable[Any], since: datetime | None) -> dict[Any, int]:
        if since is None:
            return dict(await self._consumer.beginning_offsets(partitions))
        found = await self._consumer.offsets_for_times(
            dict.fromkeys(partitions, int(since.timestamp() * 1000))
        )
        return {tp: first.offset if first else self._ends[tp] for tp, first in found.items()}

    async def record_at(self, origin: Origin) -> Any:
        """None once retention has taken it."""
        place = TopicPartition(origin.topic, origin.partition)
        async with reaching_kafka():
            metadata = await self._consumer._client.fetch_all_metadata()
            if origin.partition not in (metadata.partitions_for_topic(origin.topic) or ()):
                return None
            self._consumer.assign([place])
            first = (await self._consumer.beginning_offsets([place]))[place]
            if not first <= origin.offset < (await self._consumer.end_offsets([place]))[place]:
                return None
            self._consumer.seek(place, origin.offset)
            record = await self._consumer.getone()
        return record if record.offset == origin.offset else None

    async def value_at(self, origin: Origin) -> bytes | None:
        record = await self.record_at(origin)
        return bytes(record.value) if record and record.value is not None else None

    async def follow(self) -> AsyncIterator[Any]:
        """Every record from here on, through outages."""
        while True:
            async with reaching_kafka(None):
                batches = await self._consumer.getmany(timeout_ms=60_000, max_records=100)
            for records in batches.values():
                for record in records:
                    yield record

    async def to_end(self, *, overrun: bool = False) -> AsyncIterator[Any]:
        """The records from here to what was the end at `seek`. After `overrun`, `follow` misses none."""
        while unread := [tp for tp, end in self._ends.items() if await self._consumer.position(tp) < end]:
            async with reaching_kafka():
                while not (batches := await self._consumer.getmany(*unread, timeout_ms=20)):
                    if any([await self._consumer.position(tp) >= self._ends[tp] for tp in unread]):
                        break
            for partition, records in batches.items():
                for record in records:
                    if overrun or record.offset < self._ends[partition]:
                        yield record
