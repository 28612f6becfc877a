"""Sends a file's turns, many at once, and finds out what came of them."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, get_args

from ebbing.schemas import After, Memory, Status, TurnFailed, turn_key

from ..clients.base import Client
from .files import Bad
from .turns import Placed

BATCH_TURNS = 250
BATCHES_IN_FLIGHT = 64
_BATCH_CHARS = 250_000
_USERS_AT_ONCE = 16


@dataclass
class Report:
    """The counts of memories cover all that the file's turns state, whichever run stored them."""

    turns: int = 0
    applied: int = 0
    failed: int = 0
    bad_records: int = 0
    users: int = 0
    active: int = 0
    superseded: int = 0
    past_lifetime: int = 0
    evicted_otherwise: int = 0


class _Sent(NamedTuple):
    where: str
    accepted: tuple[str, After]


class _Manifest:
    """Which turns were sent. SQLite spills a nameless database to disk, so a file of any size fits."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE sent (user_id, key, PRIMARY KEY (user_id, key)) WITHOUT ROWID")

    def add(self, accepted: Iterable[tuple[str, After]]) -> None:
        rows = ((user_id, turn_key(user_id, turn.session_id, turn.turn_id)) for user_id, turn in accepted)
        self._db.executemany("INSERT OR IGNORE INTO sent VALUES (?, ?)", rows)

    def users(self) -> Iterator[list[str]]:
        cursor = self._db.execute("SELECT DISTINCT user_id FROM sent")
        while rows := cursor.fetchmany(_USERS_AT_ONCE):
            yield [user_id for (user_id,) in rows]

    def states(self, memory: Memory) -> bool:
        keys = (turn_key(memory.user_id, e.session_id, e.turn_id) for e in memory.history if e.turn_id)
        sql = "SELECT 1 FROM sent WHERE user_id = ? AND key = ?"
        return any(self._db.execute(sql, (memory.user_id, key)).fetchone() for key in keys)

    def close(self) -> None:
        self._db.close()


class Ingestion:
    """`report` is current throughout, for a progress line to read."""

    def __init__(self, client: Client, on_bad: Callable[[Bad], None]) -> None:
        self._client, self._on_bad = client, on_bad
        self.report = Report()

    async def run(self, records: Iterable[Placed | Bad]) -> Report:
        in_flight: deque[list[_Sent]] = deque()
        with closing(_Manifest()) as manifest:
            for batch in self._batches(records):
                if len(in_flight) == BATCHES_IN_FLIGHT:
                    await self._settle(in_flight.popleft())
                accepted = await self._client.publish([placed.turn for placed in batch])
                manifest.add(accepted)
                in_flight.append([_Sent(p.where, a) for p, a in zip(batch, accepted, strict=True)])
                self.report.turns += len(batch)
                await asyncio.sleep(0)  # an embedded publish never yields, and Ctrl-C must get through
            while in_flight:
                await self._settle(in_flight.popleft())
            for users in manifest.users():
                await asyncio.gather(*(self._take_stock(user_id, manifest) for user_id in users))
        return self.report

    def _batches(self, records: Iterable[Placed | Bad]) -> Iterator[list[Placed]]:
        batch: list[Placed] = []
        chars = 0
        for record in records:
            if isinstance(record, Bad):
                self.report.bad_records += 1
                self._on_bad(record)
                continue
            batch.append(record)
            chars += len(record.turn.content) + len(str(record.turn.metadata))
            if len(batch) == BATCH_TURNS or chars >= _BATCH_CHARS:
                yield batch
                batch, chars = [], 0
        if batch:
            yield batch

    async def _settle(self, sent: Sequence[_Sent]) -> None:
        """A wait names one failure only, so a batch that has any is halved until each stands alone."""
        try:
            await self._client.wait(turn.accepted for turn in sent)
        except TurnFailed as error:
            if half := len(sent) // 2:
                await self._settle(sent[:half])
                await self._settle(sent[half:])
            else:
                self.report.failed += 1
                self._on_bad(Bad(sent[0].where, f"failed: {error}"))
        else:
            self.report.applied += len(sent)

    async def _take_stock(self, user_id: str, manifest: _Manifest) -> None:
        report = self.report
        report.users += 1
        for memory in filter(manifest.states, await self._client.memories(user_id, status=get_args(Status))):
            if memory.status == "active":
                report.active += 1
            elif memory.status == "superseded":
                report.superseded += 1
            elif memory.evicted_at is None or memory.history[-1].reason in ("lifetime over", "faded"):
                report.past_lifetime += 1
            else:
                report.evicted_otherwise += 1
