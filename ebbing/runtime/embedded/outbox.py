"""The agents' way out, in one process."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime

from ebbing.agents import metrics
from ebbing.schemas import Change, Command, DeadLetter, Hit
from ebbing.stores import Database

from .hit_table import HitTable
from .inbox import Inbox, origin_at
from .logs import Logs


class LocalOutbox:
    """A command is durable once it has been applied, so that is what sending one does."""

    consolidate: Callable[[Sequence[Command]], Awaitable[object]]

    def __init__(self, database: Database, inbox: Inbox, logs: Logs, hits: HitTable) -> None:
        self._db, self._inbox, self._logs, self._hits = database, inbox, logs, hits
        self.observers: list[Callable[[Change], None]] = []
        self.uncounted: list[Hit] = []

    async def command(self, commands: Sequence[Command]) -> None:
        by_user: dict[str, list[Command]] = {}
        for command in commands:
            by_user.setdefault(command.user_id, []).append(command)
        for own in by_user.values():
            await self.consolidate(own)
            await asyncio.sleep(0)

    async def publish(self, user_id: str, changes: Sequence[Change], tombstones: Sequence[str]) -> None:
        self._logs.append(user_id, changes)
        for change in changes:
            if change.data.offsets:
                self._inbox.redact(user_id, change.data.offsets.get(origin_at(0).log, 0))
            for observe in self.observers:
                observe(change)
        if any(change.verb in ("erased", "forgotten") for change in changes):
            self._db.checkpoint()

    async def published(self, user_id: str, since: datetime) -> list[Change]:
        return self._logs.of_user(user_id)

    async def hit(self, hit: Hit) -> None:
        """Only an erase comes this way; the hits of queries are counted in batches."""
        self.uncounted[:] = [other for other in self.uncounted if other.user_id != hit.user_id]
        self._hits.count([hit])

    async def dead_letter(self, letter: DeadLetter) -> None:
        metrics.DEAD_LETTERS.inc()
        self._logs.set_aside(letter)
