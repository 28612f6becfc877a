"""What the agents need from a runtime."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Protocol

from ebbing.schemas import Change, Command, DeadLetter, Hit

Clock = Callable[[], datetime]


def wall_clock() -> datetime:
    return datetime.now(UTC)


class Outbox(Protocol):
    """Each call returns once its records are durable, or raises `Unavailable`."""

    async def command(self, commands: Sequence[Command]) -> None: ...

    async def publish(self, user_id: str, changes: Sequence[Change], tombstones: Sequence[str]) -> None:
        """The changes in order, and then the tombstones."""

    async def published(self, user_id: str, since: datetime) -> list[Change]:
        """Read a user's changes back."""

    async def hit(self, hit: Hit) -> None: ...

    async def dead_letter(self, letter: DeadLetter) -> None: ...
