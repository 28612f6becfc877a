"""The commit order, in one place. The log decides, and Weaviate follows.

Taking a partition fences its last owner, and carries out the batch that it left. Then, for each batch of decisions:

1. Commit it to `decisions`. From here on it has happened, however a retry would be worded, and not before.
2. Write its rows, so that whoever sees an event finds its effect. They are new versions: a late write is harmless.
3. In one transaction, publish its events, write its ledgers and mark it as done. Readers now go by those ledgers.
4. Delete the rows that it has made obsolete. This only frees space: the ledgers already outrank them.

Only then may the runtime acknowledge the commands. Any failure ends the owner, and the partition is taken again.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from ebbing.schemas import MAX_RECORD_BYTES, Invalid, Unavailable, batches
from ebbing.stores import (
    FAMILY,
    READ_WHOLE_ROWS,
    Behind,
    Decision,
    Held,
    Row,
    ceiling,
    identified,
    markers,
    matches,
    size,
    vouching_for,
    winners,
)

from .journal import Journal
from .keeper import Keeper
from .parts import Parts

_BATCH_BYTES = 4 * 2**20
_MOST_ROW_BYTES = MAX_RECORD_BYTES - 2**16
Cache = MutableMapping[tuple["Owner", str], Held]


class _Waiting(NamedTuple):
    decision: Decision
    rows: list[Row]

    def size(self) -> int:
        return sum(2_000 + len(row.body) for row in self.rows) + 100 * len(self.decision.deleted)


class Owner:
    def __init__(self, parts: Parts, partition: int, journal: Journal, cache: Cache) -> None:
        self._parts, self._projection, self._journal, self._held = parts, parts.projection, journal, cache
        self._turn, self._wake = asyncio.Lock(), asyncio.Event()
        self.keeper = Keeper(parts, partition, journal, self._turn)
        self._waiting: list[_Waiting] = []
        self._in_flight: dict[str, asyncio.Event] = {}
        self._ended = False

    @classmethod
    @asynccontextmanager
    async def taking(
        cls, parts: Parts, partition: int, cache: Cache, *, anew: bool = False
    ) -> AsyncIterator["Owner"]:
        async with parts.log.take(partition) as commit:
            await parts.projection.catch_up(partition)
            owner = cls(
                parts, partition, Journal(parts.log, partition, commit, parts.projection.ledgers), cache
            )
            try:
                await owner._take_over(anew)
                yield owner
            finally:
                owner._end()
                await owner.keeper.close()

    async def _take_over(self, anew: bool) -> None:
        """With `anew` the batch's vectors may be another model's, so its rows are left to mending."""
        await self.keeper.check(anew=anew)
        if unfinished := await self._journal.unfinished():
            await self._carry_out(
                unfinished, [] if anew else [row for each in unfinished for row in self._rows(each)]
            )

    def _end(self) -> None:
        self._ended = True
        for key in [key for key in self._held if key[0] is self]:
            del self._held[key]
        for landed in self._in_flight.values():
            landed.set()

    def _rows(self, decision: Decision) -> list[Row]:
        return [identified(row) for row in self._parts.filing.rows(decision)]

    async def _carry_out(self, decisions: Sequence[Decision], rows: list[Row]) -> None:
        marks = [row for decision in decisions for row in markers(decision)]
        await self._projection.collections.put(self.keeper.layout.generations[-1], rows + marks)
        await self.keeper.publish(decisions)

    async def commit_waiting(self, beat: Callable[[], Awaitable[None]]) -> None:
        """One batch. `beat` spaces out a busy process's batches, so that each serves many users."""
        await self._wake.wait()
        await beat()
        async with self._turn:
            batch = next(batches(self._waiting, len(self._waiting), _BATCH_BYTES, _Waiting.size))
            del self._waiting[: len(batch)]
            if not self._waiting:
                self._wake.clear()
            decisions = [each.decision for each in batch]
            await self._journal.decide(decisions)
            await self._carry_out(decisions, [row for each in batch for row in each.rows])
        for decision in decisions:
            self._in_flight.pop(decision.ledger.user_id).set()

    async def _landed(self, user_id: str) -> None:
        while not self._ended and (landed := self._in_flight.get(user_id)):
            await landed.wait()
        if self._ended or self._journal.spent:
            raise Unavailable("the partition is being taken over")

    async def open(self, user_id: str, *, erasing: bool = False) -> Held:
        ledgers = self._projection.ledgers
        while True:
            await self._landed(user_id)
            if held := self._held.get((self, user_id)):
                return held
            if erasing and (lost := self.keeper.lost.get(user_id)) and lost.ledger == ledgers.get(user_id):
                return Held(vouching_for(lost.ledger, lost.rows), lost.rows, self._projection, self.keeper)
            held = await self._load(user_id)
            if not (self._ended or user_id in self._in_flight) and held.ledger == ledgers.get(user_id):
                return self._held.setdefault((self, user_id), held)

    async def _load(self, user_id: str) -> Held:
        ledger, keeper = self._projection.ledgers.get(user_id), self.keeper
        whole = size(ledger) <= READ_WHOLE_ROWS
        rows = (
            await self._projection.scan(ledger, keeper.layout.readable, whole=whole) if ledger.sizes else []
        )
        best = winners(ledger, rows)
        if not matches(ledger, live := [row for row in best.values() if not row.gone]):
            keeper.want(user_id)
            raise Behind
        current = {row.id for row in best.values()}
        keeper.discard(
            row for row in rows if row.id not in current and row.version <= ceiling(ledger, FAMILY[row.kind])
        )
        return Held(ledger, live, self._projection, keeper)

    async def commit(self, decision: Decision) -> bool:
        user_id = decision.ledger.user_id
        held = await self.open(user_id, erasing=decision.erases)
        if held.ledger.number + 1 != decision.ledger.number:
            return False
        rows = self._rows(decision)
        if any(len(row.body.encode()) > _MOST_ROW_BYTES for row in rows):
            raise Invalid(f"a memory would be larger than {_MOST_ROW_BYTES} bytes")
        decision, obsolete = held.apply(decision, rows, self._parts.filing.cap_due(decision))
        self._held[self, user_id] = held  # at its new size
        self._waiting.append(_Waiting(decision, rows))
        landed = self._in_flight[user_id] = asyncio.Event()
        self._wake.set()
        await landed.wait()
        if self._in_flight.get(user_id) is landed:
            raise Unavailable("the partition is being taken over")
        self.keeper.lost.pop(user_id, None)
        if decision.removes_text:
            await self.keeper.remove(obsolete)
        else:
            self.keeper.discard(obsolete)
        return True
