"""Hit counts in tumbling windows, in SQLite."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from sqlite3 import Connection

from ebbing.agents import Tally, count
from ebbing.schemas import Hit, HitCount, Reinforce, hits_owner
from ebbing.stores import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS hits (
    owner TEXT, start REAL, memory_id TEXT, tally TEXT NOT NULL, PRIMARY KEY (owner, start, memory_id)
) WITHOUT ROWID;
"""


class _Window:
    def __init__(self, connection: Connection, start: float) -> None:
        self._connection, self._start = connection, start

    def get(self, owner: str, memory_id: str) -> Tally | None:
        sql = "SELECT tally FROM hits WHERE owner = ? AND start = ? AND memory_id = ?"
        row = self._connection.execute(sql, (owner, self._start, memory_id)).fetchone()
        tally: Tally | None = row and json.loads(row[0])
        return tally

    def set(self, owner: str, memory_id: str, tally: Tally) -> None:
        self._connection.execute(
            "REPLACE INTO hits VALUES (?, ?, ?, ?)", (owner, self._start, memory_id, json.dumps(tally))
        )

    def drop(self, owner: str) -> None:
        self._connection.execute("DELETE FROM hits WHERE owner = ?", [owner])


class HitTable:
    def __init__(self, database: Database, window_seconds: int) -> None:
        self._db, self._seconds = database, window_seconds
        database.define(_SCHEMA)
        ((self._offset,),) = database.query(
            "SELECT coalesce(max(json_extract(tally, '$.last')), 0) FROM hits"
        )

    def _start(self, moment: datetime) -> float:
        return moment.timestamp() // self._seconds * self._seconds

    def count(self, hits: Sequence[Hit]) -> list[Reinforce]:
        first, self._offset = self._offset + 1, self._offset + len(hits)
        with self._db.transaction() as connection:
            asked = [
                count(_Window(connection, self._start(hit.at)), hit, n) for n, hit in enumerate(hits, first)
            ]
        return [command for command in asked if command]

    def counts(self, user_id: str, now: datetime) -> list[HitCount]:
        sql = (
            "SELECT memory_id, start, json_extract(tally, '$.count') FROM hits WHERE owner = ? AND start >= ?"
        )
        rows = self._db.query(sql, hits_owner(user_id), self._start(now) - self._seconds)
        return [
            HitCount(memory_id=m, window_start=datetime.fromtimestamp(s, UTC), count=n) for m, s, n in rows
        ]

    def trim(self, now: datetime) -> None:
        self._db.query("DELETE FROM hits WHERE start < ?", self._start(now) - self._seconds)
