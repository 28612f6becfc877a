"""Two replicas of Weaviate that can differ, index late, and make a collection for a write that names none."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from ebbing.stores import FAMILY, Generation, Row

from .network import Link

T = TypeVar("T")
Place = tuple[int, int]
_INDEXED_AFTER_SECONDS = 1


class Server:
    def __init__(self) -> None:
        self.schema: dict[Place, Generation] = {}
        self.replicas: list[dict[Place, dict[int, Row]]] = [{}, {}]
        self.down: int | None = None
        self.written_at: dict[int, float] = {}

    def rows(self, replica: int, place: Place) -> dict[int, Row]:
        return self.replicas[replica].get(place, {})

    def written(self, place: Place) -> list[dict[int, Row]]:
        return [own.setdefault(place, {}) for n, own in enumerate(self.replicas) if n != self.down]

    def backup(self) -> Any:
        return dict(self.schema), [
            {place: dict(rows) for place, rows in own.items()} for own in self.replicas
        ]

    def restore(self, backup: Any) -> None:
        self.schema, self.replicas = backup

    def text(self) -> str:
        return " ".join(row.body for own in self.replicas for rows in own.values() for row in rows.values())


def _place(generation: Generation) -> Place:
    return generation.partition, generation.number


class Weaviate:
    """One process's `Collections`."""

    def __init__(self, server: Server, link: Link) -> None:
        self._server, self._link = server, link

    async def _call(self, act: Callable[[], T], *, writes: bool = False) -> T:
        async def acting() -> T:
            return act()

        return await self._link.call(acting, may_be_late=writes)

    async def _read(self, generation: Generation, user_id: str | None) -> list[Row]:
        def read() -> list[Row]:
            replica = (
                self._link.replica if self._link.replica != self._server.down else 1 - self._link.replica
            )
            return [
                r
                for r in self._server.rows(replica, _place(generation)).values()
                if user_id in (None, r.user_id)
            ]

        return await self._call(read)

    async def generations(self, partition: int) -> list[Generation]:
        return await self._call(
            lambda: [g for p, g in sorted(self._server.schema.items()) if p[0] == partition]
        )

    async def create(self, generation: Generation) -> None:
        await self._call(lambda: self._server.schema.setdefault(_place(generation), generation), writes=True)

    async def drop(self, generation: Generation) -> None:
        def drop() -> None:
            for holder in (self._server.schema, *self._server.replicas):
                holder.pop(_place(generation), None)

        await self._call(drop, writes=True)

    async def is_empty(self, generation: Generation) -> bool:
        return not await self._read(generation, None)

    async def put(self, generation: Generation, rows: Sequence[Row]) -> None:
        def put() -> None:
            self._server.schema.setdefault(_place(generation), generation.changed(embedder=""))
            self._server.written_at |= dict.fromkeys(
                (row.id for row in rows), asyncio.get_running_loop().time()
            )
            for own in self._server.written(_place(generation)):
                own.update((row.id, row) for row in rows)

        if rows:
            await self._call(put, writes=True)

    async def delete(self, generation: Generation, ids: Sequence[int]) -> None:
        def delete() -> None:
            for own in self._server.written(_place(generation)):
                for each in ids:
                    own.pop(each, None)

        await self._call(delete, writes=True)

    async def scan(
        self, generation: Generation, user_id: str, families: Collection[str], expected: int, *, whole: bool
    ) -> list[Row]:
        rows = [row for row in await self._read(generation, user_id) if FAMILY[row.kind] in families]
        return rows if whole else [row._replace(body="", vector=None) for row in rows]

    async def lookup(self, generation: Generation, user_id: str, keys: Collection[str]) -> list[Row]:
        return [row for row in await self._read(generation, user_id) if row.key in keys]

    async def search(self, generation: Generation, user_id: str, vector: Any, limit: int) -> dict[int, float]:
        indexed = asyncio.get_running_loop().time() - _INDEXED_AFTER_SECONDS
        rows = [
            row for row in await self._read(generation, user_id) if self._server.written_at[row.id] < indexed
        ]
        return {row.id: float(row.vector @ vector) for row in rows if row.vector is not None}
