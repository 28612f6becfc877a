"""The cluster runtime: `ebbing worker`."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ebbing.agents import Tasks, once_reachable, wall_clock
from ebbing.schemas import Change, Misconfigured
from ebbing.stores import Repository, Store, claim, read_meta
from ebbing.streams import (
    KafkaOutbox,
    Reader,
    Replier,
    Role,
    Sender,
    Supervisor,
    Wedged,
    changes_in,
    check_topics,
    create_topics,
    define_consolidate,
    define_evict,
    define_extract,
    define_recall,
    define_reinforce,
)

from ...settings import Settings
from ...wiring import Wiring, weaviate_store
from ..health import Health
from ..signals import stop_on_signal
from .subworker import Subworker, reporting

ROLES = ("extract", "consolidate", "recall", "reinforce", "evict")
_WRITERS = {"extract", "consolidate"}
log = logging.getLogger("ebbing")


class Worker:
    def __init__(self, settings: Settings, roles: Sequence[str], stack: AsyncExitStack) -> None:
        self._settings, self._names, self._stack = settings, list(dict.fromkeys(roles)), stack
        self._connection, self._topics = settings.connection, settings.topics
        self._wiring = Wiring(settings, stack, wall_clock, for_queries="recall" in roles)
        self._background = Tasks()
        self._observers: list[Callable[[Change], None]] = []

    async def prepare(self, *subworkers: Subworker) -> Supervisor:
        settings, stack, connection = self._settings, self._stack, self._connection
        store = weaviate_store(settings)
        stack.push_async_callback(store.close)
        await self._wiring.check_models(extractor=bool(_WRITERS & set(self._names)))
        await once_reachable(create_topics, connection, self._topics, settings.replication)
        await once_reachable(check_topics, connection, self._topics)
        await once_reachable(store.open)
        offsets = await stack.enter_async_context(Reader(connection))
        repository = await once_reachable(self._claim, store, offsets)
        durable = await stack.enter_async_context(Sender(connection))
        prompt = await stack.enter_async_context(Sender(connection, durable=False))
        outbox = KafkaOutbox(connection, self._topics, durable)
        replier = Replier(prompt, outbox)
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="ebbing-")))
        roles = [Role(name, connection, self._topics, outbox, replier, scratch) for name in self._names]
        for role in roles:
            await self._define(role, repository, offsets)
        if self._observers:
            await self._follow_changes()
        if "consolidate" in self._names:
            self._background.start(self._wiring.migrate(store, outbox))
        stack.push_async_callback(self._background.stop)
        faults: Sequence[Tasks | Sender | Subworker] = (self._background, durable, prompt, *subworkers)
        return Supervisor(roles, lambda: next(filter(None, (part.fault for part in faults)), None))

    async def _claim(self, store: Store, offsets: Reader) -> Repository:
        had_changes = await offsets.end_offsets(self._topics["changes"])
        if had_changes and not await read_meta(store):
            raise Misconfigured(
                f"Weaviate is empty but {self._topics['changes']} is not: restore it with `ebbing rebuild`"
            )
        return self._wiring.repository(store, await claim(store, self._wiring.embedder.name))

    async def _define(self, role: Role, repository: Repository, offsets: Reader) -> None:
        wiring, outbox, width = self._wiring, role.outbox, self._settings.llm_concurrency
        match role.name:
            case "extract":
                extract = wiring.extract(repository, outbox)
                self._observers.append(extract.observe)
                # A few more users at a time than calls, so that a call starts as soon as another ends.
                define_extract(role, extract, width + width // 4)
            case "consolidate":
                consolidate = wiring.consolidate(repository, outbox)
                define_consolidate(role, consolidate, width, wiring.profile, offsets)
            case "recall":
                recall = wiring.recall(repository)
                self._observers.append(recall.observe)
                define_recall(role, recall)
            case "reinforce":
                partitions = await offsets.partitions(self._topics["hits"])
                define_reinforce(role, len(partitions), wiring.profile.hit_window_seconds)
            case "evict":
                define_evict(role, wiring.evict(repository, outbox), self._settings.sweep_seconds)

    async def _follow_changes(self) -> None:
        """From before the first query: whatever was published earlier is already in the store."""
        reader = await self._stack.enter_async_context(Reader(self._connection))
        await once_reachable(reader.seek, self._topics["changes"], end=True)

        async def follow() -> None:
            async for change in changes_in(reader.follow()):
                for observe in self._observers:
                    observe(change)

        self._background.start(follow())
        self._stack.push_async_callback(self._background.stop)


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
        supervisor = await Worker(settings, roles, stack).prepare(*filter(None, [subworker]))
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
