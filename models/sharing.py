"""One call for many callers."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class SharedCall(Generic[T, R]):
    """Whoever asks while a call is out shares the next one, so every answer is newer than its question."""

    def __init__(self, call: Callable[[list[T]], Awaitable[R]], most: int) -> None:
        self._call, self._most = call, most
        self._last: asyncio.Task[R] | None = None
        self._next: tuple[list[T], asyncio.Task[R]] | None = None

    async def __call__(self, item: T) -> R:
        if not self._next or len(self._next[0]) == self._most:
            items: list[T] = []
            self._last = asyncio.create_task(self._run(items, self._last))
            self._last.add_done_callback(self._ended)
            self._next = items, self._last
        items, task = self._next
        items.append(item)
        return await asyncio.shield(task)

    async def _run(self, items: list[T], before: asyncio.Task[R] | None) -> R:
        if before:
            await asyncio.wait([before])
        if self._next and self._next[0] is items:
            self._next = None
        return await self._call(items)

    def _ended(self, task: asyncio.Task[R]) -> None:
        """It keeps no answer, which may hold a user's text."""
        if not task.cancelled():
            task.exception()  # its callers may all have left
        if self._last is task:
            self._last = self._next = None
