"""The cluster runtime: `ebbing worker`."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ebbing.agents import Tasks, once_reachable, wall_clock
from ebbing.models import Pacer
from ebbing.schemas import Repair
from ebbing.streams import (
    KafkaOutbox,
    Markers,
    Owners,
    Reader,
    Replier,
    Role,
    Sender,
    Supervisor,
    Wedged,
    check_topics,
    create_topics,
    define_consolidate,
    define_evict,
    define_extract,
    define_recall,
    define_reinforce,
    partition_counts,
)

from ...existing_store import ClusterStore, existing_cluster
from ...settings import Settings
from ...wiring import Wiring, weaviate_address
from ..health import Health
from ..signals import stop_on_signal
from .claims import ROLES, claim
from .subworker import Subworker, reporting

_WRITERS = {"extract", "consolidate"}
_WRITERS_SLICE_SECONDS = 0.02
_LOCAL_WIDTH = 256
"""Users at a time without an LLM: enough for them to share reads of the store."""
log = logging.getLogger("ebbing")


class Worker:
    def __init__(self, settings: Settings, roles: Sequence[str], stack: AsyncExitStack) -> None:
        self._settings, self._names, self._stack = settings, list(dict.fromkeys(roles)), stack
        self._connection, self._topics = settings.connection, settings.topics
        self._wiring = Wiring(settings, stack, wall_clock, for_queries="recall" in roles)
        self._owners: Owners | None = None

    async def prepare(self, *subworkers: Subworker) -> Supervisor:
        settings, stack, connection = self._settings, self._stack, self._connection
        weaviate_address(settings)
        await self._wiring.check_models(extractor=bool(_WRITERS & set(self._names)))
        await once_reachable(create_topics, connection, self._topics, settings.replication)
        await once_reachable(check_topics, connection, self._topics)
        observes = bool({"extract", "recall"} & set(self._names))
        store = await once_reachable(existing_cluster, settings, stack, with_changes=observes)
        await once_reachable(claim, settings, store, self._wiring.embedder.name)
        durable = await stack.enter_async_context(Sender(connection))
        prompt = await stack.enter_async_context(Sender(connection, durable=False))
        outbox = KafkaOutbox(connection, self._topics, durable)
        store.projection.ask_repair = lambda user_id: outbox.command([Repair(user_id=user_id)])
        replier = Replier(prompt, outbox)
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="ebbing-")))
        roles = [Role(name, connection, self._topics, outbox, replier, scratch) for name in self._names]
        for role in roles:
            await self._define(role, store)
        faults: list[Tasks | Sender | Subworker] = [store.following, durable, prompt, *subworkers]
        faults += [self._owners.tasks] if self._owners else []
        return Supervisor(roles, lambda: next(filter(None, (part.fault for part in faults)), None))

    async def _define(self, role: Role, store: ClusterStore) -> None:
        wiring, outbox, width = self._wiring, role.outbox, self._settings.llm_concurrency
        match role.name:
            case "extract":
                extract = wiring.extract(store.projection, outbox)
                store.follower.observers.append(extract.observe)
                # A few more users at a time than calls, so that a call starts as soon as another ends.
                define_extract(
                    role, extract, _LOCAL_WIDTH if self._settings.extracts_locally else width + width // 4
                )
            case "consolidate":
                await self._define_consolidate(role, store)
            case "recall":
                recall = wiring.recall(store.projection)
                store.follower.observers.append(recall.observe)
                define_recall(role, recall)
            case "reinforce":
                partitions = (await once_reachable(partition_counts, self._connection))[self._topics["hits"]]
                define_reinforce(role, partitions, wiring.profile.hit_window_seconds)
            case "evict":
                define_evict(role, wiring.evict(store.projection, outbox), self._settings.sweep_seconds)

    async def _define_consolidate(self, role: Role, store: ClusterStore) -> None:
        settings, wiring = self._settings, self._wiring
        parts = replace(
            store.parts(settings, wiring), reembed=wiring.reembedding(store.projection, role.outbox)
        )
        owners = self._owners = Owners(parts, int(settings.cache_mb * 2**20) // 4)
        self._stack.push_async_callback(owners.tasks.stop)
        offsets = await self._stack.enter_async_context(Reader(self._connection))
        markers = await once_reachable(Markers.of, self._connection, self._topics, offsets)
        define_consolidate(role, wiring.consolidate(owners, role.outbox), owners, wiring.profile, markers)

    async def owns_its_partitions(self) -> None:
        if self._owners:
            await self._owners.taken()


async def _supervise(supervisor: Supervisor, stop: asyncio.Event, ready: asyncio.Event) -> None:
    try:
        await supervisor.run(stop, ready.set)
    except Wedged as error:
        log.critical("exiting: %s", error)
        os._exit(1)  # a wedged consumer thread would block an orderly exit for ever


@asynccontextmanager
async def running_worker(
    settings: Settings, roles: Sequence[str] = ROLES, subworker: Subworker | None = None
) -> AsyncIterator[Callable[[], Health]]:
    """Enters once every role is consuming, and drains on exit. A wedged worker ends the process."""
    async with AsyncExitStack() as stack:
        worker = Worker(settings, roles, stack)
        supervisor = await worker.prepare(*filter(None, [subworker]))
        stop, ready = asyncio.Event(), asyncio.Event()

        def own_health() -> Health:
            supervisor.measure_lag()
            return Health.here(supervisor.ready)

        async def health() -> Health:
            return own_health() + await subworker.health() if subworker else own_health()

        if settings.metrics_port:
            from ..probes import serving_probes

            await stack.enter_async_context(
                serving_probes(settings.metrics_host, settings.metrics_port, health)
            )
        if subworker:  # only now, so that a bad setting is reported once and a model is fetched once
            await stack.enter_async_context(subworker.running())
        supervising = asyncio.create_task(_supervise(supervisor, stop, ready))
        try:
            await ready.wait()
            await worker.owns_its_partitions()
            if subworker:
                await subworker.ready.wait()
            yield own_health
        finally:
            stop.set()
            if subworker:
                subworker.stop()
            await supervising


def apart(roles: Sequence[str]) -> list[str]:
    """The roles for a second process. On the event loop of a backlog, a query would wait behind every batch."""
    return ["recall"] if "recall" in roles and _WRITERS & set(roles) else []


async def run_worker(settings: Settings, roles: Sequence[str], subworker: Subworker | None) -> None:
    """Run until SIGTERM or SIGINT. `subworker` has the roles that are `apart`."""
    Pacer.slice_seconds = _WRITERS_SLICE_SECONDS
    async with running_worker(settings, [role for role in roles if role not in apart(roles)], subworker):
        stop = stop_on_signal()
        log.info("ready: %s", ", ".join(roles))
        await stop.wait()


async def run_subworker(settings: Settings, roles: Sequence[str], link: socket.socket) -> None:
    """Run until SIGTERM, or until the worker is gone."""
    unwatched = settings.model_copy(update={"metrics_port": None})
    async with reporting(link) as announce, running_worker(unwatched, roles) as health:
        stop = stop_on_signal([signal.SIGTERM])
        announce(health)
        await stop.wait()
