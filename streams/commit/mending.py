"""Makes one generation hold a user's true state, from the older generations or from the log."""

import asyncio
from collections.abc import Sequence

from ebbing.memory import embedded_text
from ebbing.models import Vectors
from ebbing.schemas import Memory
from ebbing.stores import (
    MEMORIES,
    Behind,
    Generation,
    Ledger,
    Row,
    alive,
    identified,
    marker,
    matches,
    winners,
)

from .journal import History
from .parts import Parts

_ATTEMPTS = 4
_PAUSE_SECONDS = 0.2


class Lost(Exception):
    """Neither the store nor the log has all of a user. `rows` is what is left."""

    def __init__(self, ledger: Ledger, rows: list[Row]) -> None:
        self.ledger, self.rows = ledger, rows


def _text(row: Row) -> str:
    return embedded_text(Memory.model_validate_json(row.body))


class Mender:
    """It takes no lock. What it writes late is a late write like any other."""

    def __init__(self, parts: Parts, partition: int) -> None:
        self._parts, self._projection, self._partition = parts, parts.projection, partition
        self._history: History | None = None
        self._reading = asyncio.Lock()
        self.needed_log = False

    async def forget_history(self) -> None:
        """It holds text, which may be erased later."""
        async with self._reading:
            if self._history:
                self._history.fold.close()
            self._history = None

    async def mend(self, user_id: str, generations: Sequence[Generation], *, again: bool = False) -> None:
        """Into the last of `generations`. With `again`, all is written even if our replica has it."""
        for attempt in range(_ATTEMPTS):
            if not (again and attempt == 0) and await self._projection.is_sound(
                user_id, generations[-1:], by_key=again
            ):
                return
            await asyncio.sleep(attempt * _PAUSE_SECONDS)
            ledger = self._projection.ledgers.get(user_id)
            stored = await self._projection.scan(ledger, generations, whole=True)
            if not matches(ledger, live := alive(ledger, stored)):
                live = await self._from_log(ledger, stored)
            if ledger.number != self._projection.ledgers.get(user_id).number and not matches(ledger, live):
                continue
            await self._write(generations[-1], ledger, live, stored, anew=attempt > 0)
            if not matches(ledger, live):
                raise Lost(ledger, live)
        raise Behind

    async def _from_log(self, ledger: Ledger, stored: Sequence[Row]) -> list[Row]:
        """If the log has lost records too, the two together may still have all."""
        async with self._reading:
            self._history = history = self._history or History(self._parts.log, self._partition)
            if not matches(ledger, live := alive(ledger, self._folded(history, ledger))):
                await history.advance()
                live = alive(ledger, self._folded(history, ledger))
            if not matches(ledger, live):
                unknown = (
                    r for r in stored if not history.fold.accounts_for(r.user_id, r.key, r.version + 1)
                )
                live = alive(ledger, [*live, *unknown])
        self.needed_log |= matches(ledger, live)
        return live

    def _folded(self, history: History, ledger: Ledger) -> list[Row]:
        filing, user_id = self._parts.filing, ledger.user_id
        rows = [*map(filing.of_change, history.fold.changes(user_id))]
        rows += [filing.of_note(user_id, note) for note in history.fold.notes(user_id)]
        return [identified(row) for row in rows if row]

    async def _write(
        self, target: Generation, ledger: Ledger, live: list[Row], stored: list[Row], *, anew: bool
    ) -> None:
        """Writing a row again does not mend Weaviate's indexes after a crash. Deleting it first does."""
        collections, true = self._projection.collections, {row.key: row for row in live}
        live, seen = await self._with_vectors(live, stored), winners(ledger, stored).values()
        marks = [
            row if row.gone else marker(ledger, row.key, row.kind) for row in seen if row.key not in true
        ]
        if anew:
            wrong = [row for row in seen if row.key in true and row.id != true[row.key].id]
            await collections.delete(target, [row.id for row in (*live, *marks, *wrong)])
        await collections.put(target, live + marks)

    async def _with_vectors(self, live: list[Row], stored: Sequence[Row]) -> list[Row]:
        """Only text that no store has a vector for is embedded."""
        lacking = {row.id: _text(row) for row in live if row.kind in MEMORIES and row.vector is None}
        if not lacking:
            return live
        parts = self._parts
        known: dict[str, Vectors] = {_text(row): row.vector for row in stored if row.vector is not None}
        if parts.former and parts.former.meta.embedder == parts.embedder.name:
            known = await parts.former.collection.vectors(live[0].user_id) | known
        if texts := sorted(set(lacking.values()) - known.keys()):
            known.update(zip(texts, await parts.embedder.embed(texts), strict=True))
        return [row._replace(vector=known[lacking[row.id]]) if row.id in lacking else row for row in live]
