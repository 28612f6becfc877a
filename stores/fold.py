"""Folds `changes` and the notes into the latest state of each key."""

import sqlite3
from collections.abc import Iterator

from ebbing.schemas import Change, Offsets, erasure_key

from .records import Note

_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384;
CREATE TABLE states (user_id TEXT, key TEXT, seq INTEGER NOT NULL, body TEXT, last INTEGER, UNIQUE (user_id, key));
CREATE INDEX states_by_key ON states (key);
CREATE TABLE notes (key TEXT PRIMARY KEY, user_id TEXT, body TEXT NOT NULL);
CREATE INDEX notes_by_user ON notes (user_id);
"""


class Fold:
    """What does not fit in 16 MB spills to a nameless temporary file, which goes when it is closed."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, change: Change) -> None:
        """An event of ids alone leaves only its `seq`. `last` is that of the record which compaction will keep."""
        data = change.data
        body = None if data.memory_id and not data.memory else change.model_dump_json()
        self._db.execute(
            "INSERT INTO states VALUES (?1, ?2, ?3, ?4, ?3) ON CONFLICT (user_id, key)"
            " DO UPDATE SET seq = max(seq, ?3), body = iif(?3 >= seq, ?4, body), last = ?3",
            (data.user_id, change.subject, data.seq, body),
        )

    def bury(self, key: str) -> None:
        """A tombstone names no user. Where an import has given two users one key, their events decide."""
        self._db.execute(
            "UPDATE states SET body = NULL, last = NULL"
            " WHERE key = ?1 AND (SELECT count(*) FROM states WHERE key = ?1) = 1",
            [key],
        )

    def add_note(self, key: str, user_id: str, note: Note) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (key, user_id, note.model_dump_json()))

    def bury_note(self, key: str) -> None:
        self._db.execute("DELETE FROM notes WHERE key = ?", [key])

    def _state(self, user_id: str, key: str) -> tuple[int, str | None]:
        sql = "SELECT seq, body FROM states WHERE user_id = ? AND key = ?"
        return self._db.execute(sql, (user_id, key)).fetchone() or (0, None)

    def _erased_at(self, user_id: str) -> int:
        return self._state(user_id, erasure_key(user_id))[0]

    def marker(self, user_id: str) -> Offsets:
        _, body = self._state(user_id, erasure_key(user_id))
        return (Change.model_validate_json(body).data.offsets or {}) if body else {}

    def accounts_for(self, user_id: str, key: str, seq: int) -> bool:
        """Whether the topic holds this state of the key, or what became of it."""
        return max(self._state(user_id, key)[0], self._erased_at(user_id)) >= seq

    def seq(self, user_id: str) -> int:
        sql = "SELECT coalesce(max(seq), 0) FROM states WHERE user_id = ?"
        return int(self._db.execute(sql, [user_id]).fetchone()[0])

    def users(self) -> list[str]:
        return [user_id for (user_id,) in self._db.execute("SELECT DISTINCT user_id FROM states")]

    def changes(self, user_id: str) -> list[Change]:
        """The user's live memories and turn outcomes, oldest first."""
        sql = "SELECT body FROM states WHERE user_id = ? AND seq > ? AND body IS NOT NULL ORDER BY seq"
        found = self._db.execute(sql, (user_id, self._erased_at(user_id)))
        return [Change.model_validate_json(body) for (body,) in found]

    def notes(self, user_id: str) -> list[Note]:
        found = self._db.execute("SELECT body FROM notes WHERE user_id = ?", [user_id])
        return [Note.model_validate_json(body) for (body,) in found]

    def unsettled(self, user_id: str) -> Iterator[tuple[str, Change | None]]:
        """The keys whose last record is not their state, each with its state. Only format 1 could leave any."""
        sql = """SELECT key, iif(seq >= ?2, body, NULL) FROM states
            WHERE user_id = ?1 AND last IS NOT NULL AND (last < seq OR seq < ?2 OR body IS NULL)"""
        for key, body in self._db.execute(sql, (user_id, self._erased_at(user_id))).fetchall():
            yield key, body and Change.model_validate_json(body)
