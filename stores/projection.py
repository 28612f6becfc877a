"""Reads of Weaviate that are checked against the log."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import Protocol

from ebbing.models import Vectors

from .ledgers import Ledgers
from .meta import check_embedder
from .records import Family, Generation, Ledger
from .rows import Row
from .versions import FAMILIES, Behind, alive, matches, size

# The first retries are for a copy of the ledgers that is a moment late, and the rest for a repair.
_PAUSES_SECONDS = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5)
_REPAIR_AFTER = 0.05


class Collections(Protocol):
    """Weaviate. A read may come from a stale replica, and a collection that is missing reads as empty."""

    async def generations(self, partition: int) -> list[Generation]:
        """Those that exist, by number. One that we did not create has no `embedder`."""

    async def create(self, generation: Generation) -> None: ...

    async def drop(self, generation: Generation) -> None: ...

    async def is_empty(self, generation: Generation) -> bool: ...

    async def put(self, generation: Generation, rows: Sequence[Row]) -> None: ...

    async def delete(self, generation: Generation, ids: Sequence[int]) -> None: ...

    async def scan(
        self,
        generation: Generation,
        user_id: str,
        families: Collection[Family],
        expected: int,
        *,
        whole: bool,
    ) -> list[Row]:
        """Every version. Without `whole`, no bodies or vectors. `expected` is roughly how many there are."""

    async def lookup(self, generation: Generation, user_id: str, keys: Collection[str]) -> list[Row]:
        """Every version, whole."""

    async def search(
        self, generation: Generation, user_id: str, vector: Vectors, limit: int
    ) -> dict[int, float]:
        """A vector search of the user's memories: the cosine for each row's id."""


class Projection:
    """The `View` of a cluster."""

    def __init__(
        self,
        collections: Collections,
        ledgers: Ledgers,
        catch_up: Callable[[int], Awaitable[None]],
    ) -> None:
        """`catch_up` brings one partition of `ledgers` to the end of its topic."""
        self.collections, self.ledgers, self.catch_up = collections, ledgers, catch_up
        self.ask_repair: Callable[[str], Awaitable[None]] | None = None
        self.embedder: str | None = None
        """If it is set, vectors of any other are refused."""

    async def scan(
        self,
        ledger: Ledger,
        generations: Sequence[Generation],
        families: Collection[Family] = FAMILIES,
        *,
        whole: bool,
    ) -> list[Row]:
        """Unchecked. A vector counts only if it comes from the last generation's embedder."""
        rows: list[Row] = []
        for generation in generations:
            page = await self.collections.scan(
                generation, ledger.user_id, families, size(ledger, families), whole=whole
            )
            usable = generation.embedder == generations[-1].embedder
            rows += page if usable else [row._replace(vector=None) for row in page]
        return rows

    async def versions(
        self, user_id: str, generations: Sequence[Generation], keys: Collection[str]
    ) -> list[Row]:
        """Unchecked."""
        return [row for each in generations for row in await self.collections.lookup(each, user_id, keys)]

    def _readable(self, user_id: str) -> list[Generation]:
        generations = self.ledgers.layout(user_id).readable
        if generations and self.embedder:
            check_embedder(generations[-1].embedder, self.embedder)
        return generations

    async def ledger(self, user_id: str) -> Ledger:
        return self.ledgers.get(user_id)

    async def memories(self, user_id: str, seq: int = 0) -> tuple[list[Row], int]:
        if self.ledgers.get(user_id).seq < seq:
            await self.catch_up(self.ledgers.partition_of(user_id))
        for pause in _PAUSES_SECONDS:
            ledger, live = self.ledgers.get(user_id), []
            if size(ledger, ["memory"]):
                live = alive(ledger, await self.scan(ledger, self._readable(user_id), ["memory"], whole=True))
            if matches(ledger, live, ["memory"]):
                return sorted(live, key=lambda row: row.version), ledger.seq
            if pause == _REPAIR_AFTER and self.ask_repair:
                await self.ask_repair(user_id)
            await asyncio.sleep(pause)
        raise Behind

    async def lookup(self, user_id: str, keys: Sequence[str]) -> list[Row]:
        if not (keys and self.ledgers.get(user_id).sizes):
            return []
        rows = await self.versions(user_id, self._readable(user_id), keys)
        return alive(self.ledgers.get(user_id), rows)

    async def is_sound(
        self, user_id: str, generations: Sequence[Generation] = (), *, by_key: bool = False
    ) -> bool:
        """Whether these generations, or all, give the user's true state. With `by_key`, to a look-up as well."""
        while True:
            ledger, read = self.ledgers.get(user_id), generations or self._readable(user_id)
            live = alive(ledger, await self.scan(ledger, read, whole=False))
            if by_key and matches(ledger, live):
                live = alive(ledger, await self.versions(user_id, read, [row.key for row in live]))
            if matches(ledger, live):
                return True
            if self.ledgers.get(user_id).number == ledger.number:
                return False

    async def due_users(self, now: float, limit: int) -> list[str]:
        return self.ledgers.due_users(now, limit)

    def users(self) -> Iterator[str]:
        return (
            user_id
            for partition in range(self.ledgers.partitions)
            for user_id in self.ledgers.users(partition)
        )
