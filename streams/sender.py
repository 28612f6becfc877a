"""Writes records and waits for the broker's word."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaProducer

from ebbing.schemas import MAX_RECORD_BYTES, NotFound, Origin

from .connection import Connection, reaching_kafka, started
from .topics import partition_of

_METADATA_SECONDS = 30


class Outgoing(NamedTuple):
    topic: str
    key: str
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()
    partition: int | None = None
    """By default, that of the key."""


class Sender:
    """`durable` records wait for all replicas and keep their order. Others get a time limit instead."""

    def __init__(self, connection: Connection, *, durable: bool = True, timeout: float | None = None) -> None:
        self._connection, self._durable, self._timeout = connection, durable, timeout
        self._metadata: Any = None
        self._asked_at = 0.0
        self._asking = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._producer = AIOKafkaProducer(
            **self._connection.options(),
            enable_idempotence=self._durable,
            acks="all" if self._durable else 1,
            max_request_size=MAX_RECORD_BYTES,
            max_batch_size=256 * 1024,
            request_timeout_ms=30_000 if self._durable else 5_000,
        )
        if not self._durable:
            # aiokafka would name each reply topic at every refresh, which brings a deleted one back.
            self._producer.client.add_topic = lambda _: None
        await started(self._producer, self._producer.stop, self._connection)
        return self

    async def __aexit__(self, *_: object) -> None:
        # With the broker away, stopping would wait for ever on records that no caller was promised.
        stopping = asyncio.create_task(self._producer.stop())
        if (await asyncio.wait([stopping], timeout=3))[1]:
            stopping.cancel()

    @property
    def fault(self) -> BaseException | None:
        task = self._producer._sender.sender_task
        return task.exception() if task.done() and not task.cancelled() else None

    async def partitions(self, topic: str, at_least: int = 1) -> int:
        """Asking about all topics never creates one, and never waits for one that does not exist."""
        wanted_at = time.monotonic()
        if self._count(topic) < at_least or wanted_at - self._asked_at > _METADATA_SECONDS:
            async with self._asking:
                if self._asked_at < wanted_at:
                    asked_at = time.monotonic()
                    async with reaching_kafka(self._timeout or 30):
                        self._metadata = await self._producer.client.fetch_all_metadata()
                    self._asked_at = asked_at
        if (count := self._count(topic)) < at_least:
            what = f"partition {at_least - 1} of {topic}" if count else f"topic {topic}"
            raise NotFound(f"{what} does not exist")
        return count

    def _count(self, topic: str) -> int:
        return len(self._metadata.partitions_for_topic(topic) or ()) if self._metadata else 0

    async def send(self, records: Iterable[Outgoing]) -> list[Origin]:
        deliveries = []
        try:
            async with reaching_kafka(self._timeout):
                for topic, key, value, headers, partition in records:
                    known = await self._producer.partitions_for(topic)
                    if partition is None:
                        partition = partition_of(key, len(known))
                    elif partition not in known:
                        await self._producer.client.force_metadata_update()
                    deliveries.append(
                        await self._producer.send(
                            topic, value, key.encode(), partition, headers=list(headers)
                        )
                    )
                stored = [await asyncio.shield(delivery) for delivery in deliveries]
        except BaseException:
            self._asked_at = 0
            raise
        return [Origin(topic=item.topic, partition=item.partition, offset=item.offset) for item in stored]
