"""What a partition's owner knows of one user: the heading of every live row, and the rows that it has read or written.

The headings were checked against the ledger, so the owner can tell what any later read has left out.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Protocol

import numpy as np

from ebbing.models import Vectors

from .projection import Projection
from .records import Decision, Family, Kind, Layout, Ledger
from .rows import FAMILY, Row, closest
from .versions import FAMILIES, Behind, earliest_due, exchanged, marker, size, tightened

READ_WHOLE_ROWS = 300
"""Up to here, one read of everything costs less than the reads that it spares."""
_SEARCHES_BEFORE_READING = 3
_HEADING_BYTES = 500
_SEARCH_SLACK = 200


def _bytes(rows: Iterable[Row]) -> int:
    return sum(
        _HEADING_BYTES + len(row.body) + (0 if row.vector is None else row.vector.nbytes) for row in rows
    )


class Keeping(Protocol):
    layout: Layout

    def want(self, user_id: str) -> None:
        """Have the user mended."""


class Held:
    """The `UserRows` of a cluster."""

    def __init__(self, ledger: Ledger, live: Iterable[Row], projection: Projection, keeper: Keeping) -> None:
        self.ledger, self._projection, self._keeper = ledger, projection, keeper
        self._rows: dict[Family, dict[str, Row]] = {family: {} for family in FAMILIES}
        self._searches, self.nbytes = 0, _HEADING_BYTES
        self._keep(live)

    def _find(self, keys: Iterable[str]) -> list[Row]:
        return [rows[key] for key in keys for rows in self._rows.values() if key in rows]

    def _all(self) -> Iterable[Row]:
        return chain.from_iterable(rows.values() for rows in self._rows.values())

    def _keep(self, rows: Iterable[Row]) -> None:
        """Outcomes and notes are many, and seldom read twice."""
        for row in rows:
            family = self._rows[FAMILY[row.kind]]
            old, family[row.key] = family.get(row.key), row._replace(body="") if row.vector is None else row
            self.nbytes += _bytes([family[row.key]]) - _bytes([old] if old else [])

    async def _whole(self, rows: Sequence[Row]) -> list[Row]:
        if not (lacking := [row for row in rows if not row.body]):
            return list(rows)
        ledger, families = self.ledger, {FAMILY[row.kind] for row in lacking}
        generations = self._keeper.layout.readable
        if len(lacking) > READ_WHOLE_ROWS and 2 * len(lacking) > size(ledger, families):
            read = await self._projection.scan(ledger, generations, families, whole=True)
        else:
            read = await self._projection.versions(ledger.user_id, generations, [r.key for r in lacking])
        by_id = {row.id: row for row in read}
        if any(row.id not in by_id for row in lacking):
            self._keeper.want(ledger.user_id)
            raise Behind
        if self.ledger is ledger:
            self._keep(by_id[row.id] for row in lacking)
        return [row if row.body else by_id[row.id] for row in rows]

    async def get(self, keys: Sequence[str]) -> list[Row]:
        return await self._whole(self._find(keys))

    async def scan(self, kinds: Sequence[Kind]) -> list[Row]:
        return await self._whole(
            sorted((r for r in self._all() if r.kind in kinds), key=lambda row: row.version)
        )

    async def keys(self) -> dict[str, Kind]:
        return {row.key: row.kind for row in self._all()}

    async def tagged(self, tags: Sequence[str]) -> list[Row]:
        wanted, rows = set(tags), self._rows["memory"].values() if tags else ()
        return await self._whole([row for row in rows if row.tags and not wanted.isdisjoint(row.tags)])

    async def due(self, now: float, limit: int) -> list[Row]:
        return await self._whole(
            [*islice((r for r in self._all() if r.due is not None and r.due <= now), limit)]
        )

    async def nearest(self, kind: Kind, vectors: Vectors, limit: int, floor: float) -> list[Row]:
        """Weaviate's vector search for the rows that are only there, merged with those that are held."""
        unread = [row for row in self._rows["memory"].values() if row.kind == kind and not row.body]
        self._searches += len(vectors) if unread else 0
        if self._searches <= _SEARCHES_BEFORE_READING and len(unread) > limit:
            unread = list(
                {r.key: r for v in vectors for r in await self._searched(unread, v, limit)}.values()
            )
        await self._whole(unread)
        rows = {r.key: r for r in self._rows["memory"].values() if r.kind == kind and r.vector is not None}
        if not rows:
            return []
        stored = np.array([row.vector for row in rows.values()])
        return [rows[key] for key in closest(list(rows), stored, vectors, limit, floor)]

    async def _searched(self, rows: Sequence[Row], vector: Vectors, limit: int) -> list[Row]:
        """The closest, and all that the search did not cover: not indexed yet, or missing from that replica."""
        cosines: dict[int, float] = {}
        most = size(self.ledger, ["memory"]) + _SEARCH_SLACK
        for generation in self._keeper.layout.readable:
            cosines |= await self._projection.collections.search(
                generation, self.ledger.user_id, vector, most
            )
        covered = sorted((row for row in rows if row.id in cosines), key=lambda row: -cosines[row.id])
        return covered[:limit] + [row for row in rows if row.id not in cosines]

    def apply(
        self, decision: Decision, rows: Sequence[Row], cap_due: float | None
    ) -> tuple[Decision, list[Row]]:
        """Returns the decision with its ledger and markers worked out, and the rows that it makes obsolete."""
        replaced, removed = self._find(row.key for row in rows), self._find(decision.deleted)
        for row in removed:
            self.nbytes -= _bytes([self._rows[FAMILY[row.kind]].pop(row.key)])
        self._keep(rows)
        ledger = exchanged(decision.ledger, replaced + removed, rows)
        if removed or (ledger.due is not None and ledger.due <= decision.at.timestamp()):
            ledger = tightened(ledger, [*self._all()])
        self.ledger = ledger = ledger.changed(due=earliest_due([], ledger.due, cap_due))
        marked = {row.key: row.kind for row in removed if row.version > ledger.floors[FAMILY[row.kind]]}
        return decision.changed(ledger=ledger, marked=marked), replaced + removed


def markers(decision: Decision) -> list[Row]:
    return [marker(decision.ledger, key, kind) for key, kind in decision.marked.items()]
