"""What the agents need from a runtime."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Protocol

from ebbing.schemas import Command, DeadLetter, Hit, Origin

Clock = Callable[[], datetime]


def wall_clock() -> datetime:
    return datetime.now(UTC)


class Outbox(Protocol):
    """Each call returns once its records are durable, or raises `Unavailable`."""

    async def command(self, commands: Sequence[Command]) -> None: ...

    async def resend(self, origins: Sequence[Origin]) -> None:
        """Deliver these turns again."""

    async def hit(self, hit: Hit) -> None: ...

    async def dead_letter(self, letter: DeadLetter) -> None: ...
