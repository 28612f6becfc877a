"""Background work with an owner."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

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
