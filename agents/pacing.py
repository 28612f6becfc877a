"""Keeps a burst of writes from holding the event loop, which may also be answering queries."""

import asyncio
import time

_SLICE_SECONDS = 0.001


class Pacer:
    """Work that calls `pause` between its steps gets about one slice of each turn of the loop, all told."""

    def __init__(self) -> None:
        self._spent_at: float | None = None

    async def pause(self) -> None:
        while self._spent_at is not None and time.perf_counter() > self._spent_at:  # noqa: ASYNC110
            await asyncio.sleep(0)
        if self._spent_at is None:
            self._spent_at = time.perf_counter() + _SLICE_SECONDS
            asyncio.get_running_loop().call_soon(self._renew)

    def _renew(self) -> None:
        self._spent_at = None
