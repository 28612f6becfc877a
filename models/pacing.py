"""Keeps a burst of writes, or a long text, from holding the event loop, which may also be answering queries."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
_INLINE_CHARS = 4_000


class Pacer:
    """Work that calls `pause` between its steps gets about one slice of each turn of the loop, all told.

    Those who wait go on in the order in which they came, so a long job cannot keep the slices from a short one.
    """

    slice_seconds = 0.001
    """A process that answers no queries may raise it: work that is cut so fine shares fewer calls and caches."""

    def __init__(self) -> None:
        self._spent_at: float | None = None
        self._waiting: deque[object] = deque()

    async def pause(self) -> None:
        if self._is_spent() or (self._spent_at is None and self._waiting):
            await self._queue()
        if self._spent_at is None:
            self._spent_at = time.perf_counter() + self.slice_seconds
            asyncio.get_running_loop().call_soon(self._renew)

    async def over(self, items: Iterable[T]) -> AsyncIterator[T]:
        """The items, with a pause before each."""
        for item in items:
            await self.pause()
            yield item

    async def _queue(self) -> None:
        self._waiting.append(ticket := object())
        try:
            while self._waiting[0] is not ticket or self._is_spent():  # noqa: ASYNC110
                await asyncio.sleep(0)
        finally:
            self._waiting.remove(ticket)

    def _is_spent(self) -> bool:
        return self._spent_at is not None and time.perf_counter() > self._spent_at

    def _renew(self) -> None:
        self._spent_at = None


async def on_thread_if_long(text: str, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For a step that reads all of `text`, and cannot pause."""
    return work(*arguments) if len(text) <= _INLINE_CHARS else await asyncio.to_thread(work, *arguments)
