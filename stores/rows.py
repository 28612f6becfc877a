"""Rows of JSON, shelved by user and kind, and what the agents need of a store that holds them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ebbing.models import Vectors

from .records import Decision, Family, Kind, Ledger

FAMILY: dict[Kind, Family] = {"active": "memory", "closed": "memory", "outcome": "outcome", "note": "note"}
MEMORIES: tuple[Kind, ...] = ("active", "closed")


class Row(NamedTuple):
    user_id: str
    key: str
    kind: Kind
    body: str
    """Empty if only its heading was read."""
    version: int = 0
    """The `seq` of its event, or for a note the number of its decision."""
    due: float | None = None
    tags: tuple[str, ...] = ()
    vector: Vectors | None = None
    gone: bool = False
    """A marker, which outranks the key's earlier versions."""
    id: int = 0
    """In Weaviate: see `versions.identified`."""


class UserRows(Protocol):
    """One user's rows, exactly as of `ledger`."""

    @property
    def ledger(self) -> Ledger: ...

    async def get(self, keys: Sequence[str]) -> list[Row]: ...

    async def scan(self, kinds: Sequence[Kind]) -> list[Row]:
        """By version."""

    async def keys(self) -> dict[str, Kind]: ...

    async def tagged(self, tags: Sequence[str]) -> list[Row]: ...

    async def nearest(self, kind: Kind, vectors: Vectors, limit: int, floor: float) -> list[Row]:
        """For each vector the `limit` closest rows with a cosine of `floor` or more, each row once."""

    async def due(self, now: float, limit: int) -> list[Row]: ...


class Store(Protocol):
    """For the one who decides. Every call raises `Unavailable` when waiting may help."""

    async def open(self, user_id: str, *, erasing: bool = False) -> UserRows:
        """For `erasing`, what is left of a user who cannot be made whole will do."""

    async def commit(self, decision: Decision) -> bool:
        """On return it is stored and published. False if the user has changed: open them and decide again.

        After `Unavailable` it has happened either wholly or not at all, and `open` shows which.
        """

    async def repair(self, user_id: str) -> None:
        """A reader has found the user's rows to be behind."""


class View(Protocol):
    """For those who only read."""

    async def ledger(self, user_id: str) -> Ledger: ...

    async def memories(self, user_id: str, seq: int = 0) -> tuple[list[Row], int]:
        """Exactly the user's memories as of the `seq` returned, which is at least the one given if that exists."""

    async def lookup(self, user_id: str, keys: Sequence[str]) -> list[Row]:
        """A quick look, which may miss a key or give an older version of it, though never an erased one."""

    async def due_users(self, now: float, limit: int) -> list[str]: ...

    def users(self) -> Iterator[str]:
        """Everyone who has had a decision."""


def closest(keys: Sequence[str], stored: Vectors, vectors: Vectors, limit: int, floor: float) -> list[str]:
    """What `nearest` chooses, given a row of `stored` for each key."""
    count = min(limit, len(keys))
    cosines = (np.vecdot(stored, vector) for vector in vectors)  # `@` would leave BLAS's threads spinning
    chosen = {i for line in cosines for i in np.argpartition(line, -count)[-count:] if line[i] >= floor}
    return [keys[i] for i in sorted(chosen)]
