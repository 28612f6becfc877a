"""Time that passes only when every task waits, and a network that delays, loses and delivers late."""

import asyncio
import random
import selectors
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ebbing.schemas import Unavailable

T = TypeVar("T")


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._clock = _Selector()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now


class Link:
    """One process's way to the servers. What it has sent goes on without it."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.running = rng, asyncio.Event()
        self.running.set()
        self.late_share = self.lost_share = 0.0
        self.replica = 0
        self._sent: set[asyncio.Future[Any]] = set()

    async def pause(self) -> None:
        await asyncio.sleep(self.rng.expovariate(200))
        await self.running.wait()

    async def call(self, act: Callable[[], Awaitable[T]], *, may_be_late: bool = False) -> T:
        await self.running.wait()
        late = may_be_late and self.rng.random() < self.late_share
        delay = self.rng.uniform(2, 20) if late else self.rng.expovariate(200)

        async def arrive() -> T:
            await asyncio.sleep(delay)
            return await act()

        self._sent.add(sent := asyncio.ensure_future(arrive()))
        sent.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([sent], timeout=1 if late else 5)
        await self.pause()
        if not sent.done() or self.rng.random() < self.lost_share:
            raise Unavailable("no answer")
        return sent.result()
