"""Brings up to date a store in which the English model embedded other languages too."""

from collections.abc import Callable

from ebbing.memory import embedded_text
from ebbing.schemas import Memory, Reembed, chunks
from ebbing.stores import Store, read_meta, write_meta

from .ports import Outbox


async def reembed_other_languages(
    store: Store, outbox: Outbox, is_english: Callable[[str], bool] | None
) -> None:
    """It runs beside the agents, and starts over if interrupted. Without `is_english`, it notes that it will be due."""
    meta = await read_meta(store)
    if not meta or meta.multilingual == bool(is_english):
        return
    stale: dict[str, list[str]] = {}
    if is_english:
        async for row in store.everything():
            if row.kind in ("active", "closed") and not is_english(
                embedded_text(Memory.model_validate_json(row.body))
            ):
                stale.setdefault(row.user_id, []).append(row.key)
    for user_id, ids in stale.items():
        await outbox.command([Reembed(user_id=user_id, memory_ids=tuple(part)) for part in chunks(ids, 100)])
    await write_meta(store, meta.changed(multilingual=bool(is_english)))
