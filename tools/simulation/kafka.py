"""Kafka's transactions, fencing and compaction."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from ebbing.schemas import Origin, Unavailable
from ebbing.streams import Outgoing, Topics

from .network import Link

PARTITIONS = 2
TOPICS = Topics(partitions=PARTITIONS)


@dataclass
class Record:
    topic: str
    partition: int
    offset: int
    key: bytes
    value: bytes | None
    state: str = "open"
    """Then `committed` or `aborted`, and perhaps `compacted`."""


class Broker:
    fences = True

    def __init__(self) -> None:
        self.logs: dict[tuple[str, int], list[Record]] = defaultdict(list)
        self._epochs: dict[int, int] = defaultdict(int)
        self._open: dict[int, list[Record]] = defaultdict(list)
        self.moved = asyncio.Event()

    def _end(self, records: list[Record], state: str) -> None:
        for record in records:
            record.state = state
        self.moved.set()
        self.moved = asyncio.Event()

    async def take(self, owner: int) -> int:
        self._epochs[owner] += 1
        self._end(self._open.pop(owner, []), "aborted")
        return self._epochs[owner]

    def _check(self, owner: int, epoch: int) -> None:
        if self.fences and epoch != self._epochs[owner]:
            raise Unavailable("fenced")

    async def append(self, owner: int, epoch: int, records: Sequence[Outgoing]) -> list[Record]:
        self._check(owner, epoch)
        stored = []
        for topic, key, value, _, partition in records:
            log = self.logs[topic, partition]
            log.append(Record(topic, partition, len(log), key.encode(), value))
            stored.append(log[-1])
        self._open[owner] += stored
        return stored

    async def commit(self, owner: int, epoch: int) -> None:
        self._check(owner, epoch)
        self._end(self._open.pop(owner, []), "committed")

    def compact(self, topic: str, partition: int) -> None:
        records = [record for record in self.logs[topic, partition] if record.state == "committed"]
        last = {record.key: record for record in records}
        for record in records:
            if last[record.key] is not record:
                record.state = "compacted"

    async def read(self, topic: str, partition: int, start: int, end: int | None) -> AsyncIterator[Record]:
        log = self.logs[topic, partition]
        while end is None or start < end:
            if start == len(log) or log[start].state == "open":
                await self.moved.wait()
                continue
            if log[start].state == "committed":
                yield log[start]
            start += 1


class Log:
    """One process's `Log`."""

    topics, partitions, change_partitions = TOPICS, PARTITIONS, PARTITIONS

    def __init__(self, broker: Broker, link: Link) -> None:
        self._broker, self._link = broker, link

    @asynccontextmanager
    async def take(self, partition: int) -> AsyncIterator[Any]:
        broker, call = self._broker, self._link.call
        epoch = await call(lambda: broker.take(partition))

        async def commit(records: Sequence[Outgoing]) -> list[Origin]:
            stored = await call(lambda: broker.append(partition, epoch, records), may_be_late=True)
            await call(lambda: broker.commit(partition, epoch), may_be_late=True)
            return [Origin(topic=r.topic, partition=r.partition, offset=r.offset) for r in stored]

        yield commit

    async def read(self, topic: str, starts: dict[int, int]) -> AsyncIterator[Record]:
        await self._link.pause()
        for partition, start in starts.items():
            async for record in self._broker.read(
                topic, partition, start, len(self._broker.logs[topic, partition])
            ):
                yield record
