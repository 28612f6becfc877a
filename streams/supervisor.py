"""Runs roles in one process until it is told to stop, or until one of them is wedged."""

import asyncio
import time
from collections.abc import Callable, Sequence

from ebbing.agents import explained, metrics

from .role import Role

_STUCK_AFTER_SECONDS = 300
_DRAIN_SECONDS = 10
_STOP_SECONDS = 10


class Wedged(Exception):
    """Only a restart will help."""


class Supervisor:
    def __init__(self, roles: Sequence[Role], other_faults: Callable[[], BaseException | None]) -> None:
        self._roles, self._other_faults = roles, other_faults

    @property
    def ready(self) -> dict[str, bool]:
        return {role.name: role.app.consumer.delivering for role in self._roles}

    async def run(self, stop: asyncio.Event, on_ready: Callable[[], None]) -> None:
        starts = [asyncio.create_task(role.app.start()) for role in self._roles]
        last_ready, announced = time.monotonic(), False
        while not stop.is_set():
            await asyncio.sleep(0.1)
            failed_start = next(
                (start.exception() for start in starts if start.done() and start.exception()), None
            )
            if fault := failed_start or self._fault():
                raise Wedged(explained(fault)) from fault
            if all(self.ready.values()):
                last_ready = time.monotonic()
                if not announced:
                    announced = True
                    on_ready()
            elif time.monotonic() - self._last_progress(last_ready) > _STUCK_AFTER_SECONDS:
                raise Wedged("stuck starting or rebalancing")
        await self._drain()

    def _last_progress(self, last_ready: float) -> float:
        return max(last_ready, *(role.progressed_at for role in self._roles))

    def measure_lag(self) -> None:
        metrics.LAG.clear()
        metrics.OLDEST_WAITING.clear()
        for role in self._roles:
            waits = role.app.consumer.commits.longest_waits()
            for topic, lag in role.app.consumer.lag().items():
                metrics.LAG.labels(topic).set(lag)
                metrics.OLDEST_WAITING.labels(topic).set(waits.get(topic, 0))

    def _fault(self) -> BaseException | None:
        faults = (role.app.fault or role.tasks.fault for role in self._roles)
        return next(filter(None, faults), None) or self._other_faults()

    async def _drain(self) -> None:
        """Work that has begun is finished and committed; the rest stays on its topic."""
        for role in self._roles:
            role.grace = _DRAIN_SECONDS
        await asyncio.gather(*(role.app.consumer.stop_delivering() for role in self._roles))
        stops = [asyncio.create_task(role.app.stop()) for role in self._roles]
        if (await asyncio.wait(stops, timeout=_STOP_SECONDS))[1]:
            raise Wedged("stopping timed out")
