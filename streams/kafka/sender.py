"""Writes records and waits for the broker's word."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaProducer
from aiokafka.errors import OutOfOrderSequenceNumber

from ebbing.agents import Tasks
from ebbing.schemas import MAX_RECORD_BYTES, Invalid, Misconfigured, NotFound, Origin, Unavailable

from ..topics import partition_of
from .aiokafka_patches import close_client
from .connection import Connection, reaching_kafka, started

_METADATA_SECONDS = 30
_TRANSACTION_SECONDS, _LONGEST_TRANSACTION_SECONDS = 20, 300
_SLOWEST_BYTES_A_SECOND, _RECORD_OVERHEAD_BYTES = 500_000, 100


class Outgoing(NamedTuple):
    topic: str
    key: str
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()
    partition: int | None = None
    """By default, that of the key."""


class Sender:
    """`durable` records wait for all replicas and keep their order. Others get a time limit instead."""

    def __init__(
        self,
        connection: Connection,
        *,
        durable: bool = True,
        timeout: float | None = None,
        transactional_id: str | None = None,
    ) -> None:
        """With a `transactional_id` it fences the last sender of that id, and is spent after its first failure."""
        self._transactional_id = transactional_id
        self._connection, self._durable, self._timeout = connection, durable, timeout
        self._metadata: Any = None
        self._asked_at = 0.0
        self._retiring = Tasks()
        self._asking, self._replacing = asyncio.Lock(), asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._producer = await self._started()
        return self

    async def __aexit__(self, *_: object) -> None:
        # With the broker away, stopping would wait for ever on records that no caller was promised.
        stopping = asyncio.create_task(self._producer.stop())
        if (await asyncio.wait([stopping], timeout=0.2 if self._transactional_id else 3))[1]:
            stopping.cancel()
            self._producer._sender.sender_task.cancel()
            await close_client(self._producer.client)
        await self._retiring.stop()

    async def _started(self) -> Any:
        producer = AIOKafkaProducer(
            **self._connection.options(),
            enable_idempotence=self._durable,
            transactional_id=self._transactional_id,
            transaction_timeout_ms=1000 * _LONGEST_TRANSACTION_SECONDS,
            acks="all" if self._durable else 1,
            max_request_size=MAX_RECORD_BYTES,
            max_batch_size=256 * 1024,
            request_timeout_ms=30_000 if self._durable else 5_000,
        )
        if not self._durable:
            # aiokafka would name each reply topic at every refresh, which brings a deleted one back.
            producer.client.add_topic = lambda _: None
        return await started(producer, producer.stop, self._connection)

    async def _replace(self, spent: Any) -> None:
        """A batch that failed has used up its sequence numbers. The broker refuses all that follow the gap."""
        async with self._replacing:
            if self._producer is spent:
                self._producer = await self._started()
                self._retiring.start(spent.stop())  # it first delivers what others are waiting for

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
        producer, deliveries = self._producer, []
        try:
            async with reaching_kafka(self._timeout):
                for topic, key, value, headers, partition in records:
                    known = await producer.partitions_for(topic)
                    if partition is None:
                        partition = partition_of(key, len(known))
                    elif partition not in known:
                        await producer.client.force_metadata_update()
                    deliveries.append(
                        await producer.send(topic, value, key.encode(), partition, headers=list(headers))
                    )
                stored = [await asyncio.shield(delivery) for delivery in deliveries]
        except BaseException as error:
            self._asked_at = 0
            if isinstance(error.__cause__, OutOfOrderSequenceNumber) and not self._transactional_id:
                await self._replace(producer)
            raise
        return [Origin(topic=item.topic, partition=item.partition, offset=item.offset) for item in stored]

    async def commit(self, records: Sequence[Outgoing]) -> list[Origin]:
        """One transaction. aiokafka would commit it even if a record had failed, so each is awaited first."""
        size = sum(len(record.value or b"") + _RECORD_OVERHEAD_BYTES for record in records)
        try:
            async with reaching_kafka(_TRANSACTION_SECONDS + size / _SLOWEST_BYTES_A_SECOND):
                await self._producer.begin_transaction()
                stored = await self.send(records)
                await self._producer.commit_transaction()
        except Invalid as error:  # it was decided, so it must wait until the topic takes it
            raise Misconfigured(f"{error}: raise max.message.bytes of Ebbing's topics") from None
        except AssertionError:  # how aiokafka says that an error has ended the producer
            raise Unavailable(f"Kafka has ended our transaction ({type(self.fault).__name__})") from None
        return stored
