"""The evict agent: finds the users who have something due, whether or not they ever return."""

import asyncio

from ebbing.schemas import Sweep
from ebbing.stores import View

from . import metrics
from .ports import Clock, Outbox

_PAGE = 10_000


class Evict:
    def __init__(self, view: View, outbox: Outbox, clock: Clock) -> None:
        self._view, self._outbox, self._clock = view, outbox, clock

    async def sweep(self, pause: float = 0) -> None:
        """Ask for a sweep of each such user, once. `pause` lets consolidate clear a page before the next."""
        asked: set[str] = set()
        while users := set(await self._view.due_users(self._clock().timestamp(), _PAGE)) - asked:
            with metrics.STAGE_SECONDS.labels("evict").time():
                await self._outbox.command([Sweep(user_id=user_id) for user_id in users])
            asked |= users
            await asyncio.sleep(pause)
