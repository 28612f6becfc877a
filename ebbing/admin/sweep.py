"""`ebbing sweep`: the evictor on demand, and its dry run across all users."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from datetime import datetime

from ebbing.memory import evictions, purgeable
from ebbing.schemas import Record, Tier
from ebbing.stores import Found
from ebbing.streams import KafkaOutbox, Sender

from ..existing_store import existing_store, require_data
from ..profiles.loading import load_profile
from ..runtime.embedded import Embedded
from ..settings import Settings

PURGED = "purged"


class Due(Record):
    user_id: str
    memory_id: str
    tier: Tier
    reason: str
    """Why it would be evicted, or `purged` if it is evicted already and would be past restoring."""


async def dry_run(settings: Settings, at: datetime) -> AsyncIterator[Due]:
    """What a sweep at that time would do, if nothing were recalled or stated until then."""
    profile = load_profile(settings.profile)
    async with AsyncExitStack() as stack:
        view = await existing_store(settings, stack)
        for user_id in view.users():
            memories = Found.of((await view.memories(user_id))[0]).memories.values()
            purged = [(memory, PURGED) for memory in memories if purgeable(memory, at, profile)]
            for memory, reason in evictions(memories, at, profile) + purged:
                yield Due(user_id=user_id, memory_id=memory.id, tier=memory.tier, reason=reason)


async def sweep(settings: Settings) -> None:
    """Embedded, it returns once the sweep is done. On a cluster it asks the evict worker for one."""
    if settings.kafka:
        async with Sender(settings.connection, timeout=30) as sender:
            await sender.partitions(settings.topics["ticks"])
            await KafkaOutbox(settings.connection, settings.topics, sender).tick()
    else:
        require_data(settings)
        async with Embedded(settings) as embedded:
            await embedded.sweep()
