"""Kafka as the log of decisions: transactions, and a live copy of `ledgers`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from aiokafka import TopicPartition

from ebbing.schemas import Change
from ebbing.stores import Ledgers

from ..topics import Topics, partition_of
from .connection import Connection, reaching_kafka
from .logs import change_in
from .outbox import KEEP_ALIVE_KEY
from .reader import Reader
from .sender import Outgoing, Sender

_CATCH_UP_SECONDS = 30
_POLL_SECONDS = 0.003


class KafkaLog:
    def __init__(
        self, connection: Connection, topics: Topics, partitions: int, change_partitions: int
    ) -> None:
        self._connection, self.topics = connection, topics
        self.partitions, self.change_partitions = partitions, change_partitions
        self.partition_of = partial(partition_of, partitions=self.partitions)

    @asynccontextmanager
    async def take(self, partition: int) -> AsyncIterator[Any]:
        name = self.topics[f"owner-{partition}"]
        async with Sender(self._connection, transactional_id=name) as sender:
            if hanging := await self._hanging(partition):
                await sender.commit(
                    [Outgoing(tp.topic, KEEP_ALIVE_KEY, None, (), tp.partition) for tp in hanging]
                )
            yield sender.commit

    async def _hanging(self, partition: int) -> list[Any]:
        """A broker that restarts can skip the marker of a transaction that it has committed.

        Readers would wait at its records for ever. The next marker of the same transactional id ends it.
        """
        changes = [partition] if self.change_partitions == self.partitions else range(self.change_partitions)
        places = [TopicPartition(self.topics[name], partition) for name in ("decisions", "ledgers")]
        places += [TopicPartition(self.topics["changes"], each) for each in changes]
        async with Reader(self._connection, committed_only=True) as reader:
            written, stable = await reader.high_water(places), await reader.ends(places)
        return [place for place in places if stable[place] < written[place]]

    async def read(self, topic: str, starts: dict[int, int]) -> AsyncIterator[Any]:
        async with Reader(self._connection, committed_only=True) as reader:
            ends = await reader.high_water([TopicPartition(topic, partition) for partition in starts])
            reader.seek_ranges({tp: range(starts[tp.partition], end) for tp, end in ends.items()})
            async for record in reader.to_end():
                yield record


class Follower:
    """Reads all of `ledgers`, and `changes` from now on if anyone observes them."""

    def __init__(self, reader: Reader, log: KafkaLog, ledgers: Ledgers) -> None:
        """`reader` takes committed records only."""
        self._reader, self._log, self._ledgers = reader, log, ledgers
        self._topic = log.topics["ledgers"]
        self.observers: list[Callable[[Change], None]] = []

    async def load(self, *, with_changes: bool) -> None:
        """In this order, an event that is not followed is in a ledger that is loaded."""
        changes = await self._reader.partitions(self._log.topics["changes"]) if with_changes else []
        places = await self._reader.partitions(self._topic)
        ranges = {tp: range(end, end) for tp, end in (await self._reader.ends(changes)).items()}
        self._reader.seek_ranges(
            ranges | {tp: range(end) for tp, end in (await self._reader.ends(places)).items()}
        )
        async for record in self._reader.to_end(overrun=True):
            self._apply(record)

    async def follow(self) -> None:
        async for record in self._reader.follow():
            self._apply(record)

    def _apply(self, record: Any) -> None:
        if record.topic == self._topic:
            self._ledgers.apply(record.partition, record.offset, record.key.decode(), record.value)
        elif change := change_in(record):
            for observe in self.observers:
                observe(change)

    async def catch_up(self, partition: int) -> None:
        """While `follow` runs: until all that has been written to this partition is applied or aborted."""
        place = TopicPartition(self._topic, partition)
        end = (await self._reader.high_water([place]))[place]
        async with reaching_kafka(_CATCH_UP_SECONDS):
            while await self._reader.position(place) < end:  # noqa: ASYNC110 - a marker wakes no reader
                await asyncio.sleep(_POLL_SECONDS)
