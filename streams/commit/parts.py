"""What every owner in a process shares."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta

from ebbing.agents import Clock
from ebbing.models import Embedder
from ebbing.stores import Filing, Projection

from .journal import Log
from .upgrade import Former


@dataclass(frozen=True)
class Parts:
    log: Log
    projection: Projection
    filing: Filing
    embedder: Embedder
    clock: Clock
    source: str
    """The CloudEvents `source`."""
    rewrite_after: timedelta
    """How long removed text may stay in a generation before its rewrite begins."""
    former: Former | None = None
    drop_former: Callable[[], Awaitable[None]] | None = None
    reembed: Callable[[Iterable[str]], Awaitable[None]] | None = None
    """Has these users' memories in other languages embedded again. None if there is no model for them."""
