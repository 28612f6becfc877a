"""A clock to move by hand, and a way to wait for an effect."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

T = TypeVar("T")


class ManualClock:
    def __init__(self, now: datetime = datetime(2026, 3, 2, 9, tzinfo=UTC)) -> None:
        self.now = now

    def __call__(self) -> datetime:
        return self.now

    def advance(self, **duration: float) -> None:
        self.now += timedelta(**duration)


async def eventually(
    probe: Callable[[], Awaitable[T]], holds: Callable[[T], object] = bool, seconds: float = 30
) -> T:
    """The first value of `probe` for which `holds`; otherwise an assertion error that shows the last."""
    deadline = asyncio.get_running_loop().time() + seconds
    while not holds(value := await probe()):
        assert asyncio.get_running_loop().time() < deadline, f"after {seconds} s, still {value!r}"
        await asyncio.sleep(0.1)
    return value
