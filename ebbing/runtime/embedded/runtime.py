"""Feeds the agents from the inbox."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime, timedelta
from uuid import uuid4

from ebbing.agents import Clock, Tasks, UserQueues, check, explained, patiently, wall_clock
from ebbing.schemas import (
    Change,
    DeadLetter,
    EbbingError,
    HitCount,
    Origin,
    Perform,
    Query,
    Reply,
    Request,
    Turn,
    decode,
    needs_model,
)
from ebbing.stores import MEMORIES, Database, Meta, check_embedder, upgrade_folder

from ...clients.base import Client
from ...settings import Settings
from ...wiring import Wiring
from .hit_table import HitTable
from .inbox import QUEUES, Entry, Inbox, Queue, origin_at
from .logs import Logs
from .outbox import LocalOutbox
from .store import LocalStore

_HIT_DELAY_SECONDS = 0.002
"""Hits are stored together, but so few that a query which waits behind them hardly notices."""
_MOST_UNCOUNTED_HITS = 2_000
_DRAIN_SECONDS = 5
_ERASE_POLL_SECONDS = 0.01


class Embedded(Client):
    """Ebbing inside this process, on the folder `settings.data`. One process may hold a folder at a time."""

    _in_process = True

    def __init__(
        self, settings: Settings | None = None, *, clock: Clock = wall_clock, warm: bool = True
    ) -> None:
        """Without `warm`, no model is loaded or checked until it is needed."""
        super().__init__()
        self._settings, self._clock = settings or Settings.load(), clock
        self._warm = warm
        self._work, self._schedule = Tasks(), Tasks()
        self._answers: dict[int, asyncio.Future[Reply]] = {}

    async def _open(self, stack: AsyncExitStack) -> None:
        settings = self._settings
        database = Database(settings.data)
        stack.callback(database.close)
        wiring = Wiring(settings, stack, self._clock, for_queries=self._warm)
        self._profile, self._embedder, self._wiring = wiring.profile, wiring.embedder, wiring
        if self._warm:  # first, or a mistyped model would claim a new store
            await wiring.check_models(extractor=True)
        self._inbox, self._logs = Inbox(database, self._clock), Logs(database)
        store = self._store = LocalStore(database, wiring.filing, self._inbox, self._logs)
        if meta := store.meta:
            check_embedder(meta.embedder, self._embedder.name)
        else:
            store.describe(Meta(embedder=self._embedder.name))
        await upgrade_folder(database, store, self._embedder, self._clock())
        self._hits = HitTable(database, wiring.profile.hit_window_seconds)
        outbox = self._outbox = LocalOutbox(self._logs, self._hits)
        self._extract, self._recall = wiring.extract(store, outbox), wiring.recall(store)
        self._consolidate, self._evict = wiring.consolidate(store, outbox), wiring.evict(store, outbox)
        outbox.consolidate = self._consolidate.handle
        store.observers += [self._extract.observe, self._recall.observe]
        width = 4 if settings.extracts_locally else 2 * settings.llm_concurrency
        self._queues = {queue: UserQueues(self._work_on, self._work, width=width) for queue in QUEUES}
        stack.push_async_callback(self._drain)
        for queue in QUEUES:
            self._feed(queue, self._inbox.waiting(queue))
        self._schedule.start(self._sweep_on_schedule())
        self._schedule.start(patiently(self._follow_languages))

    async def _follow_languages(self) -> None:
        """It starts over if it is interrupted."""
        reembed, meta = self._wiring.reembedding(self._store, self._outbox), self._store.meta
        if meta and meta.multilingual != bool(reembed):
            if reembed:
                await reembed(self._store.users())
            self._store.describe(meta.changed(multilingual=bool(reembed)))

    async def _drain(self) -> None:
        """What has not begun stays in the inbox for the next start."""
        self._queues, queues = {}, self._queues
        for waiting in queues.values():
            waiting.abandon()
        await self._schedule.stop()
        await self._work.stop(_DRAIN_SECONDS)
        for answer in self._answers.values():
            answer.cancel()

    def _feed(self, queue: Queue, entries: Iterable[tuple[str, int]]) -> None:
        if queues := self._queues.get(queue):
            for user_id, offset in entries:
                queues.submit(user_id, offset)

    async def _work_on(self, offsets: Sequence[int]) -> None:
        for entries in self._inbox.read(offsets):
            # An erase takes all that has been applied, so what came after it must not be first.
            last = entries[-1]
            while last.queue != "urgent" and self._inbox.erase_waits(last.user_id, last.offset):  # noqa: ASYNC110
                await asyncio.sleep(_ERASE_POLL_SECONDS)
            await (self._turns if entries[0].queue == "turns" else self._requests)(entries)

    async def _finish(self, entries: Sequence[Entry]) -> None:
        self._inbox.finish(entries)

    async def _turns(self, entries: Sequence[Entry]) -> None:
        await self._extract.handle([entry.turn() for entry in entries])
        await patiently(self._finish, entries)

    async def _requests(self, entries: Sequence[Entry]) -> None:
        commands = [
            Perform(
                request=decode(Request, entry.body.encode()),
                origin=origin_at(entry.offset),
                at=datetime.fromisoformat(entry.received),
                offsets={origin_at(0).log: entry.offset + 1},
            )
            for entry in entries
        ]
        replies = await self._consolidate.handle(commands)
        await patiently(self._finish, entries)
        for entry, reply in zip(entries, replies, strict=True):
            if reply and (answer := self._answers.get(entry.offset)) and not answer.done():
                answer.set_result(reply)

    def _ensure_running(self) -> None:
        if fault := self._work.fault or self._schedule.fault:
            raise EbbingError(f"Ebbing has stopped and must be restarted: {explained(fault)}")

    def _admit(self, queue: Queue, records: Sequence[Turn | Request]) -> list[int]:
        """The one way into the inbox. Returns the records' offsets; their work begins once the caller awaits."""
        self._ensure_running()
        for record in records:
            if not isinstance(record, Turn):
                check(record, self._profile)
        offsets = self._inbox.accept(queue, records)
        self._feed(queue, zip((record.user_id for record in records), offsets, strict=True))
        return offsets

    async def _publish(self, turns: Sequence[Turn]) -> list[Origin]:
        return [origin_at(offset) for offset in self._admit("turns", turns)]

    async def _request(self, request: Request) -> Reply:
        (offset,) = self._admit("requests" if needs_model(request) else "urgent", [request])
        answer = self._answers[offset] = asyncio.Future[Reply]()
        try:
            while not (await asyncio.wait([answer], timeout=1))[0]:
                self._ensure_running()
            return answer.result().changed(request_id=request.request_id)
        finally:
            del self._answers[offset]

    async def _ask(self, query: Query) -> Reply:
        self._ensure_running()
        if query.q and not self._warm:  # loading must not count against the deadline
            await self._embedder.check()
            self._warm = True
        reply, hit = await self._recall.handle(
            query, query.request_id or uuid4().hex, query.timeout_ms / 1000
        )
        if hit:
            self._outbox.uncounted.append(hit)
            if len(self._outbox.uncounted) == 1:
                self._work.start(self._count_hits(_HIT_DELAY_SECONDS))
            elif len(self._outbox.uncounted) > _MOST_UNCOUNTED_HITS:  # the caller never yields to the loop
                await self._count_hits(0)
        return reply

    async def _count_hits(self, delay: float) -> None:
        """Off the query's path, many at a time."""

        async def count() -> None:
            commands = self._hits.count(self._outbox.uncounted)
            self._outbox.uncounted.clear()
            await self._outbox.command(commands)

        await asyncio.sleep(delay)
        await patiently(count)

    async def _sweep_on_schedule(self) -> None:
        while True:
            await patiently(self.sweep)  # first at once, or a short-lived program would never purge
            await asyncio.sleep(self._settings.sweep_seconds)

    async def sweep(self) -> None:
        """Evict and purge what is due now. This also happens on a schedule."""
        await self._evict.sweep()
        now, settings = self._clock(), self._settings
        self._hits.trim(now)
        self._logs.trim(
            now - timedelta(seconds=settings.audit_window_seconds),
            now - timedelta(seconds=settings.retention_seconds),
        )

    async def settle(self) -> None:
        """Wait until every accepted turn, request and hit has taken effect."""
        await self._work.idle()
        self._ensure_running()

    @asynccontextmanager
    async def changes(
        self, user_id: str | None = None, *, from_start: bool = False
    ) -> AsyncIterator[AsyncIterator[Change]]:
        self._ensure_open()
        yield self._logs.follow(user_id, 0 if from_start else self._logs.end())

    def kept_changes(self, user_id: str | None = None) -> AsyncIterator[Change]:
        """The events that the folder keeps, oldest first. Unlike `changes`, it ends."""
        return self._logs.follow(user_id, 0, wait=False)

    @property
    def extractor_name(self) -> str:
        return self._wiring.extractor.name

    def users(self) -> list[str]:
        """Everyone who has a memory."""
        return list(self._store.users(MEMORIES))

    async def hits(self, user_id: str) -> list[HitCount]:
        self._ensure_open()
        await self._count_hits(0)
        return self._hits.counts(user_id, self._clock())

    async def dead_letters(self) -> list[DeadLetter]:
        self._ensure_open()
        return self._logs.dead_letters()

    def discard_dead_letter(self, origin: Origin) -> None:
        self._logs.discard(origin)
