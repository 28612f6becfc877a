"""The embedded store. A decision is one transaction, so a key has only its latest version."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ebbing.models import Vectors

from .database import Database
from .filing import Filing
from .meta import META_KEY, NO_USER, known_format
from .records import Decision, Kind, Ledger, Meta
from .rows import FAMILY, MEMORIES, Row, closest

_SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (
    user_id TEXT NOT NULL, key TEXT NOT NULL, kind TEXT NOT NULL, position INTEGER NOT NULL,
    due REAL, tags TEXT, vector BLOB, body TEXT NOT NULL, UNIQUE (user_id, key)
);
CREATE INDEX IF NOT EXISTS rows_by_kind ON rows (user_id, kind, position);
CREATE INDEX IF NOT EXISTS rows_by_tag ON rows (user_id, tags) WHERE tags IS NOT NULL;
CREATE INDEX IF NOT EXISTS rows_due ON rows (due) WHERE due IS NOT NULL;
CREATE INDEX IF NOT EXISTS rows_by_user_due ON rows (user_id, due) WHERE due IS NOT NULL;
"""
_ANY = "(SELECT value FROM json_each(?))"
_REPLACE = "REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_LEDGER = "ledger"


def _columns(row: Row) -> tuple[Any, ...]:
    vector = None if row.vector is None else row.vector.tobytes()
    tags = json.dumps(row.tags) if row.tags else None
    return row.user_id, row.key, row.kind, row.version, row.due, tags, vector, row.body


class _UserRows:
    def __init__(self, database: Database, user_id: str) -> None:
        self._db, self._user_id = database, user_id

    @property
    def ledger(self) -> Ledger:
        found = self._db.query("SELECT body FROM rows WHERE user_id = ? AND key = ?", self._user_id, _LEDGER)
        return Ledger.model_validate_json(found[0][0]) if found else Ledger(user_id=self._user_id)

    def _select(self, condition: str, *parameters: Any) -> list[Row]:
        sql = f"SELECT key, kind, body, position, vector FROM rows WHERE user_id = ? AND {condition}"
        return [
            Row(
                self._user_id,
                key,
                kind,
                body,
                version,
                None,
                (),
                vector and np.frombuffer(vector, np.float32),
            )
            for key, kind, body, version, vector in self._db.query(sql, self._user_id, *parameters)
            if kind in FAMILY
        ]

    async def get(self, keys: Sequence[str]) -> list[Row]:
        return self._select(f"key IN {_ANY}", json.dumps(list(keys)))

    async def scan(self, kinds: Sequence[Kind]) -> list[Row]:
        return sorted(self._select(f"kind IN {_ANY}", json.dumps(kinds)), key=lambda row: row.version)

    async def keys(self) -> dict[str, Kind]:
        found = self._db.query("SELECT key, kind FROM rows WHERE user_id = ?", self._user_id)
        return {key: kind for key, kind in found if kind in FAMILY}

    async def tagged(self, tags: Sequence[str]) -> list[Row]:
        condition = f"tags IS NOT NULL AND EXISTS (SELECT 1 FROM json_each(tags) WHERE value IN {_ANY})"
        return self._select(condition, json.dumps(list(tags))) if tags else []

    async def nearest(self, kind: Kind, vectors: Vectors, limit: int, floor: float) -> list[Row]:
        found = self._db.query(
            "SELECT key, vector FROM rows WHERE user_id = ? AND kind = ?", self._user_id, kind
        )
        if not found:
            return []
        keys, blobs = zip(*found, strict=True)
        stored = np.frombuffer(b"".join(blobs), np.float32).reshape(len(keys), -1)
        return await self.get(closest(keys, stored, vectors, limit, floor))

    async def due(self, now: float, limit: int) -> list[Row]:
        return self._select("due <= ? LIMIT ?", now, limit)


class SQLiteStore:
    """Both a `Store` and a `View`."""

    def __init__(self, database: Database, filing: Filing) -> None:
        self._db, self._filing = database, filing
        database.define(_SCHEMA)

    @property
    def meta(self) -> Meta | None:
        found = self._db.query("SELECT body FROM rows WHERE user_id = ? AND key = ?", NO_USER, META_KEY)
        return Meta.model_validate_json(known_format(found[0][0])) if found else None

    def describe(self, meta: Meta) -> None:
        self._db.query(_REPLACE, NO_USER, META_KEY, "meta", 0, None, None, None, meta.model_dump_json())

    async def open(self, user_id: str, *, erasing: bool = False) -> _UserRows:
        return _UserRows(self._db, user_id)

    async def commit(self, decision: Decision) -> bool:
        self.write(decision)
        return True  # its one writer holds the user's lock

    def write(self, decision: Decision) -> None:
        ledger, due = decision.ledger, self._filing.cap_due(decision)
        own = (
            ledger.user_id,
            _LEDGER,
            "ledger",
            0,
            due,
            None,
            None,
            ledger.model_dump_json(exclude_defaults=True),
        )
        with self._db.transaction() as connection:
            if decision.deleted:
                sql = f"DELETE FROM rows WHERE user_id = ? AND key IN {_ANY}"
                connection.execute(sql, (ledger.user_id, json.dumps(decision.deleted)))
            connection.executemany(_REPLACE, [own, *map(_columns, self._filing.rows(decision))])

    async def repair(self, user_id: str) -> None:
        """It cannot be behind."""

    async def ledger(self, user_id: str) -> Ledger:
        return _UserRows(self._db, user_id).ledger

    async def memories(self, user_id: str, seq: int = 0) -> tuple[list[Row], int]:
        rows = _UserRows(self._db, user_id)
        return await rows.scan(MEMORIES), rows.ledger.seq

    async def lookup(self, user_id: str, keys: Sequence[str]) -> list[Row]:
        return await _UserRows(self._db, user_id).get(keys)

    async def due_users(self, now: float, limit: int) -> list[str]:
        sql = "SELECT user_id FROM rows WHERE due <= ? LIMIT ?"
        return list(dict.fromkeys(user_id for (user_id,) in self._db.query(sql, now, limit)))

    def users(self, kinds: Sequence[str] = ("ledger",)) -> Iterator[str]:
        sql = f"SELECT DISTINCT user_id FROM rows WHERE kind IN {_ANY} ORDER BY user_id"
        return (user_id for (user_id,) in self._db.query(sql, json.dumps(kinds)))

    async def reembed(self, embed: Callable[[list[str]], Awaitable[Vectors]], meta: Meta) -> int:
        """Replace every vector, given its row's body, and write `meta`: all of it or none."""
        sql = "SELECT rowid, body FROM rows WHERE rowid > ? AND vector IS NOT NULL ORDER BY rowid LIMIT 500"
        after = count = 0
        with self._db.transaction(sync=True) as connection:
            while page := connection.execute(sql, [after]).fetchall():
                vectors = await embed([body for _, body in page])
                connection.executemany(
                    "UPDATE rows SET vector = ? WHERE rowid = ?",
                    [(vector.tobytes(), rowid) for vector, (rowid, _) in zip(vectors, page, strict=True)],
                )
                after, count = page[-1][0], count + len(page)
            self.describe(meta)
        return count
