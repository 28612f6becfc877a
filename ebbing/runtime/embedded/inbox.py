"""Turns and requests, from when they are accepted until they have taken effect."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from pydantic import Field

from ebbing.agents import Clock, metrics
from ebbing.schemas import AcceptedTurn, Addressed, Origin, Turn, batches, turn_key
from ebbing.stores import Database

Queue = Literal["turns", "requests", "urgent"]
QUEUES: tuple[Queue, ...] = get_args(Queue)
_BATCH_BYTES = 2**20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS inbox (
    offset INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, user_id TEXT NOT NULL,
    received TEXT NOT NULL, body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS inbox_by_queue ON inbox (queue, offset);
CREATE INDEX IF NOT EXISTS inbox_by_user ON inbox (user_id, queue);
"""


def origin_at(offset: int) -> Origin:
    return Origin(topic="inbox", partition=0, offset=offset)


class _KeptTurn(Turn):
    known_as: str | None = Field(None, exclude=True)


class Entry(NamedTuple):
    offset: int
    queue: Queue
    user_id: str
    received: str
    body: str

    def turn(self) -> AcceptedTurn:
        kept = _KeptTurn.model_validate_json(self.body)
        accepted = AcceptedTurn.of(kept, origin_at(self.offset), datetime.fromisoformat(self.received))
        if kept.known_as:
            return accepted.changed(header=accepted.header.changed(known_as=kept.known_as))
        return accepted


class Inbox:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._db, self._clock = database, clock
        database.define(_SCHEMA)
        for queue in QUEUES:
            ((waiting,),) = database.query("SELECT count(*) FROM inbox WHERE queue = ?", queue)
            metrics.LAG.labels(queue).set(waiting)
            self._measure_wait(queue)

    def _measure_wait(self, queue: Queue) -> None:
        """Metrics may be read on another thread, which cannot use the database."""
        found = self._db.query("SELECT received FROM inbox WHERE queue = ? ORDER BY offset LIMIT 1", queue)
        since, clock = found and datetime.fromisoformat(found[0][0]), self._clock
        metrics.OLDEST_WAITING.labels(queue).set_function(
            lambda: (clock() - since).total_seconds() if since else 0
        )

    def accept(self, queue: Queue, records: Sequence[Turn | Addressed]) -> list[int]:
        now = self._clock()
        sql = "INSERT INTO inbox (queue, user_id, received, body) VALUES (?, ?, ?, ?)"
        with self._db.transaction(sync=True) as connection:
            offsets = [
                connection.execute(
                    sql, (queue, record.user_id, now.isoformat(), record.model_dump_json())
                ).lastrowid
                for record in records
            ]
        metrics.LAG.labels(queue).inc(len(records))
        self._measure_wait(queue)
        return [offset or 0 for offset in offsets]

    def waiting(self, queue: Queue) -> list[tuple[str, int]]:
        """Each entry's user and offset."""
        return self._db.query("SELECT user_id, offset FROM inbox WHERE queue = ? ORDER BY offset", queue)

    def read(self, offsets: Sequence[int]) -> Iterator[list[Entry]]:
        """Only what is being worked on is in RAM, so no user's backlog crowds out another's turn."""
        sql = "SELECT offset, length(body) FROM inbox WHERE offset IN (SELECT value FROM json_each(?)) ORDER BY 1"
        for part in batches(
            self._db.query(sql, json.dumps(offsets)), len(offsets), _BATCH_BYTES, lambda row: row[1]
        ):
            sql = "SELECT * FROM inbox WHERE offset IN (SELECT value FROM json_each(?)) ORDER BY offset"
            yield [*map(Entry._make, self._db.query(sql, json.dumps([offset for offset, _ in part])))]

    def erase_waits(self, user_id: str, before: int) -> bool:
        sql = """SELECT 1 FROM inbox INDEXED BY inbox_by_user
            WHERE user_id = ? AND queue = 'urgent' AND offset < ? AND json_extract(body, '$.op') = 'erase'"""
        return bool(self._db.query(sql, user_id, before))

    def finish(self, entries: Sequence[Entry]) -> None:
        offsets = json.dumps([entry.offset for entry in entries])
        self._db.query("DELETE FROM inbox WHERE offset IN (SELECT value FROM json_each(?))", offsets)
        metrics.LAG.labels(entries[0].queue).dec(len(entries))
        self._measure_wait(entries[0].queue)

    def redact(self, user_id: str, before: int) -> None:
        """An erase has overtaken these. They stay, with only what each needs to get its outcome."""
        sql = """SELECT offset, queue, json_extract(body, '$.known_as', '$.session_id', '$.turn_id') FROM inbox
            WHERE user_id = ? AND offset < ? AND queue != 'urgent'"""
        bodies = []
        for offset, queue, names in self._db.query(sql, user_id, before):
            key, session_id, turn_id = json.loads(names)
            key = key or turn_key(user_id, session_id, turn_id or str(origin_at(offset)))
            turn = {"role": "user", "content": "", "turn_id": turn_id, "known_as": key}
            rest = turn if queue == "turns" else {"op": "correct", "memory_id": "-", "fact": "-"}
            bodies.append((json.dumps({"user_id": user_id, **rest}), offset))
        with self._db.transaction() as connection:
            connection.executemany("UPDATE inbox SET body = ? WHERE offset = ?", bodies)
