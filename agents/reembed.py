"""Brings up to date a store in which the English model embedded other languages too."""

import asyncio
from collections.abc import Iterable

from ebbing.memory import embedded_text
from ebbing.models import Embedder
from ebbing.schemas import Reembed, chunks
from ebbing.stores import Found, View

from .ports import Outbox


async def reembed_other_languages(
    view: View, outbox: Outbox, embedder: Embedder, users: Iterable[str]
) -> None:
    """It runs beside the agents."""
    for user_id in users:
        found = await Found.of_many((await view.memories(user_id))[0])
        ids = [
            key
            for key, memory in found.memories.items()
            if not embedder.reads_as_english(embedded_text(memory))
        ]
        await outbox.command([Reembed(user_id=user_id, memory_ids=tuple(part)) for part in chunks(ids, 100)])
        await asyncio.sleep(0)
