"""Folds `changes` into the latest state of each key."""

import sqlite3
from collections.abc import Iterator

from ebbing.schemas import Change, Offsets, erasure_key
from ebbing.stores import Note

_PAGE = 500
_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536;
CREATE TABLE states (user_id TEXT, key TEXT, seq INTEGER NOT NULL, body TEXT, UNIQUE (user_id, key));
CREATE INDEX states_by_key ON states (key);
CREATE TABLE notes (user_id TEXT, key TEXT, body TEXT NOT NULL, UNIQUE (user_id, key));
"""
_USERS = "SELECT user_id FROM states UNION SELECT user_id FROM notes"


class Fold:
    """What does not fit in 64 MB spills to a nameless temporary file, which goes with the process."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, change: Change) -> None:
        """An event of ids alone leaves only its `seq`. An equal `seq` wins, as when a repair repeats an event."""
        data = change.data
        body = None if data.memory_id and not data.memory else change.model_dump_json()
        self._db.execute(
            "INSERT INTO states VALUES (?, ?, ?, ?) ON CONFLICT (user_id, key)"
            " DO UPDATE SET seq = excluded.seq, body = excluded.body WHERE excluded.seq >= seq",
            (data.user_id, change.subject, data.seq, body),
        )

    def bury(self, key: str) -> None:
        """A tombstone names no user. Where an import has given two users one key, their events decide."""
        self._db.execute(
            "UPDATE states SET body = NULL WHERE key = ?1 AND (SELECT count(*) FROM states WHERE key = ?1) = 1",
            [key],
        )

    def add_note(self, user_id: str, note: Note) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (user_id, note.key, note.model_dump_json()))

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
        latest, body = self._state(user_id, key)
        return max(latest, self._erased_at(user_id)) > seq or (latest == seq and body is not None)

    def highest_seq(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(seq), 0) FROM states").fetchone()[0])

    def user_count(self) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM ({_USERS})").fetchone()[0])

    def users(self) -> Iterator[str]:
        return (user_id for (user_id,) in self._db.execute(_USERS))

    def _pages(self, sql: str, *parameters: object) -> Iterator[list[str]]:
        cursor = self._db.execute(sql, parameters)
        while page := cursor.fetchmany(_PAGE):
            yield [body for (body,) in page]

    def changes(self, user_id: str) -> Iterator[list[Change]]:
        """Pages of the user's live memories and turn outcomes, oldest first."""
        sql = "SELECT body FROM states WHERE user_id = ? AND seq > ? AND body IS NOT NULL ORDER BY seq"
        for page in self._pages(sql, user_id, self._erased_at(user_id)):
            yield [Change.model_validate_json(body) for body in page]

    def notes(self, user_id: str) -> Iterator[list[Note]]:
        for page in self._pages("SELECT body FROM notes WHERE user_id = ?", user_id):
            yield [Note.model_validate_json(body) for body in page]
