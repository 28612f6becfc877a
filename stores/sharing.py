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
        self._turn = asyncio.Lock()
        self._next: tuple[list[T], asyncio.Task[R]] | None = None

    async def __call__(self, item: T) -> R:
        if not self._next or len(self._next[0]) == self._most:
            items: list[T] = []
            self._next = items, asyncio.create_task(self._run(items))
            self._next[1].add_done_callback(
                lambda task: task.cancelled() or task.exception()
            )  # if all have left
        items, task = self._next
        items.append(item)
        return await asyncio.shield(task)

    async def _run(self, items: list[T]) -> R:
        async with self._turn:
            if self._next and self._next[0] is items:
                self._next = None
            return await self._call(items)
