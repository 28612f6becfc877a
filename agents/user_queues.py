"""Work that is ordered within a user but concurrent across users."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from .tasks import Tasks

T = TypeVar("T")


class UserQueues(Generic[T]):
    """A queue for each user. What waits in a queue is handled as one batch; a lone item does not wait."""

    def __init__(
        self, handle: Callable[[Sequence[T]], Awaitable[None]], tasks: Tasks, *, width: int, batch: int = 50
    ) -> None:
        self._handle, self._tasks, self._batch = handle, tasks, batch
        self._slots = asyncio.Semaphore(width)
        self._waiting: dict[str, deque[T]] = {}

    def submit(self, user_id: str, item: T) -> None:
        if user_id not in self._waiting:
            self._waiting[user_id] = deque()
            self._tasks.start(self._drive(user_id, self._waiting[user_id]))
        self._waiting[user_id].append(item)

    async def _drive(self, user_id: str, queue: deque[T]) -> None:
        while queue:
            async with self._slots:
                if queue:
                    await self._handle([queue.popleft() for _ in range(min(len(queue), self._batch))])
        if self._waiting.get(user_id) is queue:
            del self._waiting[user_id]

    def abandon(self) -> None:
        """Drop what has not begun. The runtime delivers it again."""
        for queue in self._waiting.values():
            queue.clear()
        self._waiting.clear()
