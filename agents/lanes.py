"""Background work with an owner, and work that is ordered within a user but concurrent across users."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Tasks:
    """Owns tasks. The first that fails is kept in `fault`, for the runtime to stop on."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self.fault: BaseException | None = None

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fault = self.fault or error

    async def idle(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def stop(self, grace: float = 0) -> None:
        """Give them `grace` seconds to finish, and cancel the rest."""
        if self._running and grace:
            await asyncio.wait(self._running, timeout=grace)
        running = list(self._running)
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


class Lanes(Generic[T]):
    """A lane for each user. What waits in a lane is handled as one batch; a lone item does not wait."""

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

    async def _drive(self, user_id: str, lane: deque[T]) -> None:
        while lane:
            async with self._slots:
                if lane:
                    await self._handle([lane.popleft() for _ in range(min(len(lane), self._batch))])
        if self._waiting.get(user_id) is lane:
            del self._waiting[user_id]

    def abandon(self) -> None:
        """Drop what has not begun. The runtime delivers it again."""
        for lane in self._waiting.values():
            lane.clear()
        self._waiting.clear()
