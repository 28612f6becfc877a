"""Opens the store that the settings name, without creating or changing anything."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from ebbing import stores, streams
from ebbing.agents import Tasks, wall_clock
from ebbing.schemas import Misconfigured
from ebbing.stores import FILE_NAME, Database, Ledgers, Projection, SQLiteStore, View

from .settings import Settings
from .wiring import Wiring, weaviate_store

NOT_BY_URL = (
    "this command cannot go through a URL: for a cluster, set EBBING_KAFKA and EBBING_WEAVIATE and unset"
    " EBBING_URL; for a data folder, stop the server and pass --data"
)


def require_data(settings: Settings) -> None:
    if settings.url and "data" not in settings.model_fields_set:  # the default folder is not that server's
        raise Misconfigured(NOT_BY_URL)
    if not (settings.data / FILE_NAME).is_file():
        raise Misconfigured(f"{settings.data} holds no Ebbing data: name the folder with --data")


def existing_database(settings: Settings, stack: AsyncExitStack) -> Database:
    require_data(settings)
    database = Database(settings.data)
    stack.callback(database.close)
    return database


def existing_folder(settings: Settings, stack: AsyncExitStack) -> SQLiteStore:
    return SQLiteStore(existing_database(settings, stack), Wiring(settings, stack, wall_clock).filing)


@dataclass(frozen=True)
class ClusterStore:
    """Weaviate, and the log that it is checked against."""

    weaviate: "stores.WeaviateStore"
    log: "streams.KafkaLog"
    follower: "streams.Follower"
    projection: Projection
    former: "streams.Former | None"
    following: Tasks

    def parts(self, settings: Settings, wiring: Wiring) -> "streams.Parts":
        rewrite_after = settings.topics.rewrite_after
        return streams.Parts(
            self.log,
            self.projection,
            wiring.filing,
            wiring.embedder,
            wall_clock,
            settings.source,
            rewrite_after,
            self.former,
            stores.FormerCollection(self.weaviate.client, settings.collection, self.log.partition_of).drop,
        )


async def existing_cluster(
    settings: Settings, stack: AsyncExitStack, *, with_changes: bool = False
) -> ClusterStore:
    """It follows the log until `stack` closes. A failure leaves nothing open."""
    connection, topics = settings.connection, settings.topics
    async with AsyncExitStack() as own:
        weaviate = weaviate_store(settings, own)
        await weaviate.client.connect()
        reader = await own.enter_async_context(streams.Reader(connection, committed_only=True))
        counts = [len(await reader.partitions(topics[name])) for name in ("ledgers", "changes")]
        log = streams.KafkaLog(connection, topics, *counts)
        collection = stores.FormerCollection(weaviate.client, settings.collection, log.partition_of)
        former = streams.Former(collection, meta) if (meta := await collection.meta()) else None
        used = former or await weaviate.generations() or await reader.end_offsets(topics["changes"])
        ledgers = Ledgers(log.partitions, log.partition_of, new=not used)
        own.callback(ledgers.close)
        follower, following = streams.Follower(reader, log, ledgers), Tasks()
        await follower.load(with_changes=with_changes)
        following.start(follower.follow())
        own.push_async_callback(following.stop)
        stack.push_async_exit(own.pop_all())
    return ClusterStore(
        weaviate, log, follower, Projection(weaviate, ledgers, follower.catch_up), former, following
    )


async def existing_store(settings: Settings, stack: AsyncExitStack) -> View:
    if settings.kafka:
        return (await existing_cluster(settings, stack)).projection
    store = existing_folder(settings, stack)
    if not store.meta:
        raise Misconfigured("the store is missing: `ebbing doctor` names the fix")
    return store
