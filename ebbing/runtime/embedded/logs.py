"""Change events and dead letters, kept in SQLite for their retention."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from ebbing.schemas import Change, DeadLetter, Origin, covers
from ebbing.stores import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS changes (
    offset INTEGER PRIMARY KEY AUTOINCREMENT, user_id TEXT NOT NULL, seq INTEGER NOT NULL,
    subject TEXT NOT NULL, verb TEXT NOT NULL, time REAL NOT NULL, body TEXT NOT NULL, UNIQUE (user_id, seq)
);
CREATE INDEX IF NOT EXISTS changes_by_time ON changes (time);
CREATE TABLE IF NOT EXISTS dead_letters (
    origin TEXT PRIMARY KEY, user_id TEXT, time REAL NOT NULL, body TEXT NOT NULL
);
"""


class Logs:
    def __init__(self, database: Database) -> None:
        self._db = database
        database.define(_SCHEMA)
        self._grew = asyncio.Event()

    def append(self, user_id: str, changes: Sequence[Change]) -> None:
        """A forget or an erase takes the text out of earlier events at once, audit window or not."""
        with self._db.transaction() as connection:
            for change in changes:
                if change.verb == "erased":
                    connection.execute(
                        "DELETE FROM changes WHERE user_id = ? AND verb != 'erased'", [user_id]
                    )
                    connection.execute("DELETE FROM dead_letters WHERE user_id = ?", [user_id])
            if forgotten := [change.subject for change in changes if change.verb == "forgotten"]:
                connection.execute(
                    "DELETE FROM changes WHERE user_id = ? AND verb != 'forgotten'"
                    " AND subject IN (SELECT value FROM json_each(?))",
                    [user_id, json.dumps(forgotten)],
                )
            connection.executemany(
                "INSERT OR IGNORE INTO changes (user_id, seq, subject, verb, time, body) VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (user_id, c.data.seq, c.subject, c.verb, c.time.timestamp(), c.model_dump_json())
                    for c in changes
                ],
            )
        self._grew.set()
        self._grew = asyncio.Event()

    def end(self) -> int:
        return int(self._db.query("SELECT coalesce(max(offset), 0) FROM changes")[0][0])

    async def follow(self, user_id: str | None, after: int, *, wait: bool = True) -> AsyncIterator[Change]:
        sql = """SELECT offset, iif(?1 IS NULL OR user_id = ?1, body, NULL) FROM changes
            WHERE offset > ?2 ORDER BY offset LIMIT 500"""
        while True:
            grew, rows = self._grew, self._db.query(sql, user_id, after)
            for offset, body in rows:
                after = offset
                if body:
                    yield Change.model_validate_json(body)
            if not (rows or wait):
                return
            await (asyncio.sleep(0) if rows else grew.wait())

    def set_aside(self, letter: DeadLetter) -> None:
        """A turn can fail after its user's erase has overtaken it. Its text must not come back here."""
        erasures = self._db.query(
            "SELECT body FROM changes WHERE user_id = ? AND verb = 'erased'", letter.user_id
        )
        if any(
            covers(Change.model_validate_json(body).data.offsets or {}, letter.origin) for (body,) in erasures
        ):
            return
        row = str(letter.origin), letter.user_id, letter.at.timestamp(), letter.model_dump_json()
        self._db.query("REPLACE INTO dead_letters VALUES (?, ?, ?, ?)", *row)

    def discard(self, origin: Origin) -> None:
        self._db.query("DELETE FROM dead_letters WHERE origin = ?", str(origin))

    def dead_letters(self) -> list[DeadLetter]:
        rows = self._db.query("SELECT body FROM dead_letters ORDER BY rowid")
        return [DeadLetter.model_validate_json(body) for (body,) in rows]

    def trim(self, changes_before: datetime, letters_before: datetime) -> None:
        self._db.query("DELETE FROM changes WHERE time < ?", changes_before.timestamp())
        self._db.query("DELETE FROM dead_letters WHERE time < ?", letters_before.timestamp())
