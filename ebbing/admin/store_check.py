"""Doctor's checks of Weaviate, and of whether it holds what the log says."""

import asyncio
from contextlib import AsyncExitStack

from ebbing.agents import wall_clock
from ebbing.schemas import Unavailable
from ebbing.stores import FORMAT_VERSION, Generation, Layout, check_embedder
from ebbing.streams import topic_names

from ..existing_store import ClusterStore, existing_cluster
from ..settings import Settings
from ..wiring import weaviate_address, weaviate_store
from .findings import Finding, Findings

_GRPC_SECONDS = 8
_USERS_CHECKED = 50
_MEND = (
    "a running consolidate worker mends it, and its log says what it waits for;"
    " or stop the workers and run `ebbing rebuild`"
)


class StoreCheck:
    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self._settings, self._stack = settings, stack

    async def rest(self) -> Findings:
        self._weaviate = weaviate_store(self._settings, self._stack)
        await self._weaviate.client.connect()
        await self._weaviate.check_replication()
        yield Finding("ok", "weaviate", str(self._settings.weaviate))

    async def grpc(self) -> Findings:
        host, port = weaviate_address(self._settings).grpc
        try:
            async with asyncio.timeout(_GRPC_SECONDS):
                (await asyncio.open_connection(host, port))[1].close()
                await self._weaviate.lookup(Generation(partition=0, number=0, embedder=""), "doctor", ["key"])
        except OSError:
            raise Unavailable(f"no gRPC answer from {host}:{port}") from None
        yield Finding("ok", "weaviate grpc", f"{host}:{port}")

    async def contents(self, embedder: str | None) -> Findings:
        settings = self._settings
        if settings.topics["ledgers"] not in await topic_names(settings.connection):
            yield Finding("ok", "store", f"none of format {FORMAT_VERSION} yet; the first start creates it")
            return
        store = await existing_cluster(settings, self._stack)
        layouts = store.projection.ledgers.layouts
        stored = {layout.generations[-1].embedder for layout in layouts.values()}
        for name in stored:
            check_embedder(name, embedder or name)
        findings = [
            finding for n in range(store.log.partitions) async for finding in self._partition(store, n)
        ]
        for finding in findings:
            yield finding
        if not any(finding.status == "fault" for finding in findings):
            said = f"format {FORMAT_VERSION}, embedded with {', '.join(stored)}"
            yield Finding("ok", "store", said if stored else "none yet; the first start creates it")

    async def _partition(self, store: ClusterStore, partition: int) -> Findings:
        projection, found = store.projection, await store.weaviate.generations(partition)
        await projection.catch_up(partition)
        users = projection.ledgers.users(partition)
        if not (layout := projection.ledgers.layouts.get(partition)):
            next(users, None)  # raises unless the deployment is new
            return
        for generation in set(found) & set(layout.generations):
            for shard in await store.weaviate.read_only_shards(generation):
                yield self._read_only(store.weaviate.name_of(generation), shard)
        latest = projection.ledgers.last_changed(partition, _USERS_CHECKED)
        if not all([await projection.is_sound(user_id) for user_id in latest]):
            yield Finding("fault", "store", f"partition {partition} is behind the log", _MEND)
        elif self._is_overdue(layout):
            yield Finding(
                "fault", "store", f"erased text is overdue to leave partition {partition}'s files", _MEND
            )
        elif not layout.whole:
            yield Finding("note", "store", f"partition {partition} is being written again")

    def _is_overdue(self, layout: Layout) -> bool:
        removals = filter(None, [layout.removed_at, layout.older_removed_at])
        return any(wall_clock() > at + self._settings.topics.erasure_target for at in removals)

    def _read_only(self, collection: str, shard: str) -> Finding:
        fix = (
            'free disk space, then: curl -X PUT -H "Authorization: Bearer $EBBING_WEAVIATE_API_KEY" '
            """-H 'Content-Type: application/json' -d '{"status": "READY"}' """
            f"$EBBING_WEAVIATE/v1/schema/{collection}/shards/{shard}"
        )
        return Finding("fault", "store", f"shard {shard} is read-only", fix)
