"""A bare request and reply over Kafka between two processes, with aiokafka and nothing else."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from .children import Child


@asynccontextmanager
async def admin_of(brokers: str) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers.split(","))
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


@asynccontextmanager
async def _ends(brokers: str, topic: str) -> AsyncIterator[tuple[AIOKafkaConsumer, AIOKafkaProducer]]:
    async with (
        AIOKafkaConsumer(bootstrap_servers=brokers.split(","), auto_offset_reset="earliest") as consumer,
        AIOKafkaProducer(bootstrap_servers=brokers.split(",")) as producer,
    ):
        consumer.assign([TopicPartition(topic, 0)])
        yield consumer, producer


@asynccontextmanager
async def round_trips(
    folder: Path, brokers: str, prefix: str, reply_bytes: int
) -> AsyncIterator[Callable[[str], Awaitable[bool]]]:
    """Gives a function that sends a text and says whether its own reply came back."""
    out, back = f"{prefix}ping", f"{prefix}pong"
    async with admin_of(brokers) as admin:
        await admin.create_topics([NewTopic(name, 1, 1) for name in (out, back)])
    with Child(folder, "echo", brokers, out, back, reply_bytes):
        async with _ends(brokers, back) as (consumer, producer):

            async def exchange(text: str) -> bool:
                await producer.send(out, text.encode())
                return bool((await consumer.getone()).value.startswith(text.encode()))

            yield exchange


async def _serve(brokers: str, source: str, target: str, reply_bytes: str) -> None:
    async with _ends(brokers, source) as (consumer, producer):
        print("ready")
        async for record in consumer:
            await producer.send(target, record.value.ljust(int(reply_bytes)))


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
