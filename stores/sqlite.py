"""The embedded store."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import numpy as np

from ebbing.models import Vectors

from .database import Database
from .rows import Kind, Row

_SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (
    user_id TEXT NOT NULL, key TEXT NOT NULL, kind TEXT NOT NULL, position INTEGER NOT NULL,
    due REAL, tags TEXT, vector BLOB, body TEXT NOT NULL, UNIQUE (user_id, key)
);
CREATE INDEX IF NOT EXISTS rows_by_kind ON rows (user_id, kind, position);
CREATE INDEX IF NOT EXISTS rows_by_tag ON rows (user_id, tags) WHERE tags IS NOT NULL;
CREATE INDEX IF NOT EXISTS rows_by_due ON rows (kind = 'spent', due) WHERE due IS NOT NULL;
CREATE INDEX IF NOT EXISTS rows_by_user_due ON rows (user_id, due) WHERE due IS NOT NULL;
"""
_ANY = "(SELECT value FROM json_each(?))"
_VALUES = "INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def _columns(row: Row) -> tuple[Any, ...]:
    vector = None if row.vector is None else row.vector.tobytes()
    tags = json.dumps(row.tags) if row.tags else None
    return row.user_id, row.key, row.kind, row.position, row.due, tags, vector, row.body


class SQLiteStore:
    def __init__(self, database: Database) -> None:
        self._db = database
        database.define(_SCHEMA)

    def _select(self, user_id: str, condition: str, *parameters: Any) -> list[Row]:
        sql = f"SELECT key, kind, body, position, vector FROM rows WHERE user_id = ? AND {condition}"
        return [
            Row(user_id, key, kind, body, position, None, (), vector and np.frombuffer(vector, np.float32))
            for key, kind, body, position, vector in self._db.query(sql, user_id, *parameters)
        ]

    async def get(self, user_id: str, keys: Sequence[str]) -> list[Row]:
        return self._select(user_id, f"key IN {_ANY}", json.dumps(list(keys)))

    async def scan(self, user_id: str, kinds: Sequence[Kind]) -> list[Row]:
        rows = self._select(user_id, f"kind IN {_ANY}", json.dumps(kinds))
        return sorted(rows, key=lambda row: row.position)

    async def everything(self) -> AsyncIterator[Row]:
        sql = "SELECT user_id, key, kind, body, position, rowid FROM rows WHERE rowid > ? ORDER BY rowid LIMIT 500"
        after = 0
        while page := self._db.query(sql, after):
            after = page[-1][-1]
            for columns in page:
                yield Row(*columns[:-1])

    async def reembed(self, embed: Callable[[list[str]], Awaitable[Vectors]], meta: Row) -> int:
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
            connection.execute(f"REPLACE {_VALUES}", _columns(meta))
        return count

    def users(self) -> list[str]:
        sql = "SELECT DISTINCT user_id FROM rows WHERE kind IN ('active', 'closed') ORDER BY user_id"
        return [user_id for (user_id,) in self._db.query(sql)]

    async def tagged(self, user_id: str, tags: Sequence[str]) -> list[Row]:
        condition = f"tags IS NOT NULL AND EXISTS (SELECT 1 FROM json_each(tags) WHERE value IN {_ANY})"
        return self._select(user_id, condition, json.dumps(list(tags)))

    async def nearest(
        self, user_id: str, kind: Kind, vectors: Vectors, limit: int, floor: float
    ) -> list[Row]:
        found = self._db.query("SELECT key, vector FROM rows WHERE user_id = ? AND kind = ?", user_id, kind)
        if not found:
            return []
        keys, blobs = zip(*found, strict=True)
        stored = np.frombuffer(b"".join(blobs), np.float32).reshape(len(keys), -1)
        count = min(limit, len(keys))
        cosines = (np.vecdot(stored, vector) for vector in vectors)  # `@` would leave BLAS's threads spinning
        closest = {
            keys[i] for line in cosines for i in np.argpartition(line, -count)[-count:] if line[i] >= floor
        }
        return await self.get(user_id, list(closest))

    async def due(self, user_id: str, now: float, limit: int) -> list[Row]:
        return self._select(user_id, "due <= ? AND kind != 'spent' LIMIT ?", now, limit)

    async def due_users(self, now: float, limit: int) -> list[str]:
        sql = "SELECT user_id FROM rows WHERE (kind = 'spent') = 0 AND due <= ? LIMIT ?"
        return list(dict.fromkeys(user_id for (user_id,) in self._db.query(sql, now, limit)))

    async def create(self, row: Row) -> bool:
        return bool(self._db.query(f"INSERT OR IGNORE {_VALUES} RETURNING 1", *_columns(row)))

    async def put(self, *stages: Sequence[Row]) -> None:
        with self._db.transaction() as connection:
            connection.executemany(f"REPLACE {_VALUES}", [_columns(row) for rows in stages for row in rows])

    async def half_written(self, rows: Sequence[Row]) -> list[str]:
        return []  # a write is one transaction

    async def delete(self, user_id: str, keys: Sequence[str]) -> None:
        self._db.query(
            f"DELETE FROM rows WHERE user_id = ? AND key IN {_ANY}", user_id, json.dumps(list(keys))
        )

    async def prune(self, now: float) -> None:
        self._db.query("DELETE FROM rows WHERE (kind = 'spent') = 1 AND due <= ?", now)
