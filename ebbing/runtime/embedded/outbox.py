"""The agents' way out, in one process."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from ebbing.agents import metrics
from ebbing.schemas import Command, DeadLetter, Hit, Origin

from .hit_table import HitTable
from .logs import Logs


class LocalOutbox:
    """A command is durable once it has been applied, so that is what sending one does."""

    consolidate: Callable[[Sequence[Command]], Awaitable[object]]

    def __init__(self, logs: Logs, hits: HitTable) -> None:
        self._logs, self._hits = logs, hits
        self.uncounted: list[Hit] = []

    async def command(self, commands: Sequence[Command]) -> None:
        by_user: dict[str, list[Command]] = {}
        for command in commands:
            by_user.setdefault(command.user_id, []).append(command)
        for own in by_user.values():
            await self.consolidate(own)
            await asyncio.sleep(0)

    async def resend(self, origins: Sequence[Origin]) -> None:
        """There are none: here a turn waits for any erase that was accepted before it."""

    async def hit(self, hit: Hit) -> None:
        """Only an erase comes this way; the hits of queries are counted in batches."""
        self.uncounted[:] = [other for other in self.uncounted if other.user_id != hit.user_id]
        self._hits.count([hit])

    async def dead_letter(self, letter: DeadLetter) -> None:
        metrics.DEAD_LETTERS.inc()
        self._logs.set_aside(letter)
