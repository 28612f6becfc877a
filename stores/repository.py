"""What a decision reads of one user: written once, for both stores."""

from collections.abc import Iterable
from datetime import datetime

from ebbing.models import Vectors

from .filing import Found, attribute_tag, session_tag
from .records import Kind
from .rows import MEMORIES, UserRows

SHORTLIST = 8
SHORTLIST_FLOOR = 0.3
_SWEEP_ROWS = 5_000


class Repository:
    def __init__(self, rows: UserRows) -> None:
        self._rows, self.ledger = rows, rows.ledger

    async def get(self, keys: Iterable[str]) -> Found:
        return Found.of(await self._rows.get(list(dict.fromkeys(keys))))

    async def memories(self) -> Found:
        return await Found.of_many(await self._rows.scan(MEMORIES))

    async def outcomes(self) -> Found:
        return await Found.of_many(await self._rows.scan(["outcome"]))

    async def keys(self) -> dict[str, Kind]:
        """All that an erase removes."""
        return await self._rows.keys()

    async def neighbours(self, vectors: Vectors, attributes: Iterable[str], closed: bool) -> Found:
        """The nearest to each vector, and those with one of the attributes."""
        rows = await self._rows.tagged([attribute_tag(attribute) for attribute in attributes])
        for kind in MEMORIES if closed else MEMORIES[:1]:
            rows += await self._rows.nearest(kind, vectors, SHORTLIST, SHORTLIST_FLOOR)
        return await Found.of_many(rows)

    async def of_session(self, session_id: str) -> Found:
        """The memories that end with a session."""
        return Found.of(await self._rows.tagged([session_tag(session_id)]))

    async def due(self, now: datetime) -> Found:
        return Found.of(await self._rows.due(now.timestamp(), _SWEEP_ROWS))
