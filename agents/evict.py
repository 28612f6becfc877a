"""The evict agent: finds the users who have something due, whether or not they ever return."""

import asyncio

from ebbing.schemas import Sweep
from ebbing.stores import Repository

from . import metrics
from .ports import Clock, Outbox


class Evict:
    def __init__(self, repository: Repository, outbox: Outbox, clock: Clock) -> None:
        self._repository, self._outbox, self._clock = repository, outbox, clock

    async def sweep(self, pause: float = 0) -> None:
        """Ask for a sweep of each such user, once. `pause` lets consolidate clear a page before the next."""
        asked: set[str] = set()
        await self._repository.prune(self._clock())
        while users := set(await self._repository.due_users(self._clock())) - asked:
            with metrics.STAGE_SECONDS.labels("evict").time():
                await self._outbox.command([Sweep(user_id=user_id) for user_id in users])
            asked |= users
            await asyncio.sleep(pause)
