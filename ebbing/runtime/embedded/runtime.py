"""Feeds the agents from the inbox."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime, timedelta
from uuid import uuid4

from ebbing.agents import Clock, Tasks, UserQueues, check, explained, patiently, wall_clock
from ebbing.schemas import (
    AcceptedTurn,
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
from ebbing.stores import Database, SQLiteStore, claim

from ...clients.base import Client
from ...settings import Settings
from ...wiring import Wiring
from .hit_table import HitTable
from .inbox import QUEUES, Entry, Inbox, Queue, origin_at
from .logs import Logs
from .outbox import LocalOutbox

_HIT_DELAY_SECONDS = 0.05
_MOST_UNCOUNTED_HITS = 2_000
_DRAIN_SECONDS = 5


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
        store, self._profile = SQLiteStore(database), wiring.profile
        self._embedder, self._wiring = wiring.embedder, wiring
        if self._warm:  # first, or a mistyped model would claim a new store
            await wiring.check_models(extractor=True)
        repository = wiring.repository(store, await claim(store, wiring.embedder.name))
        self._store, self._inbox, self._logs = store, Inbox(database), Logs(database)
        self._hits = HitTable(database, wiring.profile.hit_window_seconds)
        outbox = self._outbox = LocalOutbox(database, self._inbox, self._logs, self._hits)
        self._extract, self._recall = wiring.extract(repository, outbox), wiring.recall(repository)
        self._consolidate, self._evict = (
            wiring.consolidate(repository, outbox),
            wiring.evict(repository, outbox),
        )
        outbox.consolidate = self._consolidate.handle
        outbox.observers += [self._extract.observe, self._recall.observe]
        width = 4 if settings.extracts_locally else 2 * settings.llm_concurrency
        self._queues = {
            queue: UserQueues(self._turns if queue == "turns" else self._requests, self._work, width=width)
            for queue in QUEUES
        }
        stack.push_async_callback(self._drain)
        for queue in QUEUES:
            self._feed(queue)
        self._schedule.start(self._sweep_on_schedule())
        self._schedule.start(wiring.migrate(store, outbox))

    async def _drain(self) -> None:
        """What has not begun stays in the inbox for the next start."""
        self._queues, queues = {}, self._queues
        for waiting in queues.values():
            waiting.abandon()
        await self._schedule.stop()
        await self._work.stop(_DRAIN_SECONDS)
        for answer in self._answers.values():
            answer.cancel()

    def _feed(self, queue: Queue) -> None:
        if queues := self._queues.get(queue):
            for entry in self._inbox.take(queue):
                queues.submit(entry.user_id, entry)

    async def _finish(self, entries: Sequence[Entry]) -> None:
        async def finish() -> None:
            self._inbox.finish(entries)
            self._feed(entries[0].queue)

        await patiently(finish)

    async def _turns(self, entries: Sequence[Entry]) -> None:
        await self._extract.handle(
            [
                AcceptedTurn.of(
                    Turn.model_validate_json(e.body), origin_at(e.offset), datetime.fromisoformat(e.received)
                )
                for e in entries
            ]
        )
        await self._finish(entries)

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
        await self._finish(entries)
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
        offsets = self._inbox.accept(queue, records, self._clock())
        self._feed(queue)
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
        return self._store.users()

    async def hits(self, user_id: str) -> list[HitCount]:
        self._ensure_open()
        await self._count_hits(0)
        return self._hits.counts(user_id, self._clock())

    async def dead_letters(self) -> list[DeadLetter]:
        self._ensure_open()
        return self._logs.dead_letters()

    def discard_dead_letter(self, origin: Origin) -> None:
        self._logs.discard(origin)
