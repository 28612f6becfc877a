"""A process's copy of the `ledgers` topic: every user's ledger, and every partition's layout."""

import sqlite3
from collections.abc import Callable, Iterator

from cachetools import LRUCache

from .meta import known_format
from .records import Layout, Ledger
from .versions import Behind

USER, NOTE, LAYOUT, DONE = "user:", "note:", "layout", "done"
"""The topic's keys, or how they begin."""
_PAGE = 1_000
_RECENT_USERS = 2_000
_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;
CREATE TABLE ledgers (
    user_id TEXT PRIMARY KEY, partition INTEGER, offset INTEGER, due REAL, body TEXT
) WITHOUT ROWID;
CREATE INDEX by_partition ON ledgers (partition, offset);
CREATE INDEX by_due ON ledgers (due) WHERE due IS NOT NULL;
"""


class Ledgers:
    """What does not fit in 32 MB spills to a nameless temporary file. It holds no text."""

    def __init__(self, partitions: int, partition_of: Callable[[str], int], *, new: bool) -> None:
        """`new` says that nothing was ever stored, so that a partition without a layout has no users."""
        self.partitions, self.partition_of, self._new = partitions, partition_of, new
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self._recent: LRUCache[str, Ledger] = LRUCache(_RECENT_USERS)
        self.layouts: dict[int, Layout] = {}
        self.done: dict[int, int] = {}
        """For each partition of `decisions`, the offset before which all has been carried out."""
        self.latest: dict[int, int] = {}
        """For each partition, the offset of the last record applied."""

    def close(self) -> None:
        self._db.close()

    def apply(self, partition: int, offset: int, key: str, value: bytes | None) -> None:
        """An owner applies its own records at once, and is given them again by the topic."""
        if offset <= self.latest.get(partition, -1) or value is None or key.startswith(NOTE):
            return
        self.latest[partition] = offset
        if key.startswith(USER):
            self._recent.pop(key.removeprefix(USER), None)
            sql = "REPLACE INTO ledgers VALUES (?1, ?2, ?3, json_extract(?4, '$.due'), ?4)"
            self._db.execute(sql, (key.removeprefix(USER), partition, offset, value.decode()))
        elif key == LAYOUT:
            self._recent.clear()
            self.layouts[partition] = Layout.model_validate_json(known_format(value))
        elif key == DONE:
            self.done[partition] = int(value)

    def layout(self, user_id: str) -> Layout:
        return self._layout(self.partition_of(user_id))

    def _layout(self, partition: int) -> Layout:
        if layout := self.layouts.get(partition):
            return layout
        if self._new:
            return Layout()
        raise Behind("the store is not ready: a consolidate worker must first bring it to the present format")

    def get(self, user_id: str) -> Ledger:
        floor = self.layout(user_id).seq_floor
        if user_id not in self._recent:
            found = self._db.execute("SELECT body FROM ledgers WHERE user_id = ?", [user_id]).fetchone()
            self._recent[user_id] = (
                Ledger.model_validate_json(found[0]) if found else Ledger(user_id=user_id, seq=floor)
            )
        return self._recent[user_id]

    def users(self, partition: int) -> Iterator[str]:
        """Everyone who is there at the start comes up. One who changes meanwhile may come up again."""
        sql = "SELECT user_id, offset FROM ledgers WHERE partition = ? AND offset > ? ORDER BY offset LIMIT ?"
        self._layout(partition)
        after = -1
        while page := self._db.execute(sql, (partition, after, _PAGE)).fetchall():
            yield from (user_id for user_id, _ in page)
            if len(page) < _PAGE:
                return
            after = page[-1][1]

    def last_changed(self, partition: int, limit: int) -> list[str]:
        sql = "SELECT user_id FROM ledgers WHERE partition = ? ORDER BY offset DESC LIMIT ?"
        return [user_id for (user_id,) in self._db.execute(sql, (partition, limit))]

    def due_users(self, now: float, limit: int) -> list[str]:
        sql = "SELECT user_id FROM ledgers WHERE due <= ? ORDER BY due LIMIT ?"
        return [user_id for (user_id,) in self._db.execute(sql, (now, limit))]
