"""The small protocol that Weaviate and SQLite both meet: rows of JSON, shelved by user and kind."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal, NamedTuple, Protocol

from ebbing.models import Vectors

Kind = Literal["active", "closed", "outcome", "note", "ledger", "spent", "meta"]


class Row(NamedTuple):
    user_id: str
    key: str
    kind: Kind
    body: str
    position: int = 0
    """Unique among the user's rows of one kind, and higher for later writes."""
    due: float | None = None
    tags: tuple[str, ...] = ()
    vector: Vectors | None = None


class Store(Protocol):
    """Every call raises `Unavailable` when the store is. Rows come back without `due` and `tags`."""

    async def get(self, user_id: str, keys: Sequence[str]) -> list[Row]: ...

    async def scan(self, user_id: str, kinds: Sequence[Kind]) -> list[Row]:
        """All of the user's rows of these kinds, by position."""

    def everything(self) -> AsyncIterator[Row]:
        """Every user's rows, without vectors, a page in memory at a time."""

    async def tagged(self, user_id: str, tags: Sequence[str]) -> list[Row]: ...

    async def nearest(
        self, user_id: str, kind: Kind, vectors: Vectors, limit: int, floor: float
    ) -> list[Row]:
        """For each vector the `limit` closest rows with a cosine of `floor` or more, each row once."""

    async def due(self, user_id: str, now: float, limit: int) -> list[Row]:
        """The user's rows that are due, other than `spent` ones."""

    async def due_users(self, now: float, limit: int) -> list[str]:
        """The owners of up to `limit` such rows."""

    async def create(self, row: Row) -> bool:
        """Write the row unless its key is taken."""

    async def put(self, *stages: Sequence[Row]) -> None:
        """Upsert, durably. No row is visible before all those of earlier stages."""

    async def half_written(self, rows: Sequence[Row]) -> list[str]:
        """Of one user's rows that have a `due`, the keys of those that are stored but missing from an index."""

    async def delete(self, user_id: str, keys: Sequence[str]) -> None: ...

    async def prune(self, now: float) -> None:
        """Delete the `spent` rows that are due."""
