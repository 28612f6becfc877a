"""What must hold before a process works on a cluster's store."""

from ebbing.schemas import Misconfigured, Unavailable
from ebbing.stores import FORMAT_VERSION, check_embedder
from ebbing.streams import group_sizes, was_repartitioned

from ...existing_store import ClusterStore
from ...settings import Settings

ROLES = ("extract", "consolidate", "recall", "reinforce", "evict")


async def running_roles(settings: Settings) -> list[str]:
    """A worker that was killed counts until its session times out."""
    sizes = await group_sizes(settings.connection, [settings.topics[role] for role in ROLES])
    return [role for role in ROLES if sizes[settings.topics[role]]]


async def claim(settings: Settings, store: ClusterStore, embedder: str) -> None:
    """Refuse a store that we would misread."""
    layouts = store.projection.ledgers.layouts
    await store.weaviate.check_replication()
    for layout in layouts.values():
        check_embedder(layout.generations[-1].embedder, embedder)
    if store.former and len(layouts) < store.log.partitions:
        check_embedder(store.former.meta.embedder, embedder)
    store.projection.embedder = embedder
    await retire_former(settings, store)


async def retire_former(settings: Settings, store: ClusterStore) -> None:
    """Close a store of format 1 to the workers that wrote it."""
    former, log, ledgers = store.former, store.log, store.projection.ledgers
    if not (former and (meta := await former.collection.meta())) or meta.format == FORMAT_VERSION:
        return
    if ledgers.layouts:  # a backup has brought it back
        if await former.is_ahead_of(ledgers):
            names = " and ".join(settings.topics[name] for name in ("ledgers", "decisions"))
            raise Misconfigured(
                f"an earlier release has run since the upgrade: delete {names} to upgrade again"
            )
    elif alive := await running_roles(settings):
        raise Unavailable(f"workers of an earlier release are running ({', '.join(alive)}): stop them")
    elif log.partitions != log.change_partitions and await was_repartitioned(
        settings.connection, settings.topics
    ):
        raise Misconfigured(
            f"{settings.topics['changes']} was given more partitions, so it may still hold what was forgotten:"
            " export the users with the earlier release, and import them under a new EBBING_TOPIC_PREFIX"
        )
    await former.collection.retire(meta)
