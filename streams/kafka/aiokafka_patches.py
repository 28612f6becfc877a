"""What aiokafka gets wrong about transactions and stopping. This uses its private API, hence the narrow pin."""

import asyncio
from typing import Any

from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.producer import sender
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord


def _contains_abort_marker(_: Any, batch: Any) -> bool:
    """Compaction can leave a marker's batch empty, and aiokafka would then fail on that partition for ever."""
    record = next(batch, None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)


def patch() -> None:
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    # A transaction straight after another is refused until the last one's markers are written, in a few milliseconds.
    sender.BACKOFF_OVERRIDE = 0.003


async def close_consumer(consumer: Any) -> None:
    """aiokafka's `stop` hangs just after a new assignment, and gives up halfway if a fetch is backing off."""
    stopping = asyncio.create_task(consumer.stop())
    while (await asyncio.wait([stopping], timeout=0.1))[1]:
        stopping.cancel()
    await close_client(consumer._client)


async def close_client(client: Any) -> None:
    """A second `close` raises `CancelledError` if the first was cancelled while TLS was shutting down."""
    await asyncio.gather(client.close(), return_exceptions=True)
