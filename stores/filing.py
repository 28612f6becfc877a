"""Memories, outcomes and notes as rows, and back."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zlib import crc32

import numpy as np

from ebbing.memory import Profile, due_at, evictable, last_session, over_cap
from ebbing.models import Vectors
from ebbing.schemas import Change, Memory, Record, chunks, digest

from .records import Decision, Kind, Note
from .rows import Row

DECODED_AT_ONCE = 1_000
"""A large user is loaded in parts, with other users' queries in between."""


@dataclass
class Found:
    """Rows, decoded."""

    memories: dict[str, Memory] = field(default_factory=dict)
    vectors: dict[str, Vectors] = field(default_factory=dict)
    outcomes: dict[str, Change] = field(default_factory=dict)
    notes: dict[str, Note] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Found":
        found = cls()
        for row in rows:
            if row.vector is not None:
                found.memories[row.key] = Memory.model_validate_json(row.body)
                found.vectors[row.key] = row.vector
            elif row.kind == "outcome":
                found.outcomes[row.key] = Change.model_validate_json(row.body)
            elif row.kind == "note":
                found.notes[row.key] = Note.model_validate_json(row.body)
        return found

    @classmethod
    async def of_many(cls, rows: Sequence[Row]) -> "Found":
        found = cls.of(rows[:DECODED_AT_ONCE])
        for part in chunks(rows[DECODED_AT_ONCE:], DECODED_AT_ONCE):
            await asyncio.sleep(0)
            found |= cls.of(part)
        return found

    def __or__(self, other: "Found") -> "Found":
        return Found(
            self.memories | other.memories,
            self.vectors | other.vectors,
            self.outcomes | other.outcomes,
            self.notes | other.notes,
        )


def session_tag(session_id: str) -> str:
    """SQLite's JSON functions cut text short at a NUL."""
    return f"session-hash:{digest(session_id)}" if "\0" in session_id else f"session:{session_id}"


def attribute_tag(attribute: str) -> str:
    return f"attribute:{attribute}"


def _tags(memory: Memory) -> tuple[str, ...]:
    tags = [attribute_tag(memory.attribute)] if memory.attribute else []
    if memory.tier == "session" and evictable(memory) and (session_id := last_session(memory)):
        tags.append(session_tag(session_id))
    return tuple(tags)


def _row(user_id: str, key: str, kind: Kind, record: Record, version: int, due: datetime | None) -> Row:
    body = record.model_dump_json(exclude_none=True)
    return Row(user_id, key, kind, body, version, due.timestamp() if due else None)


@dataclass(frozen=True)
class Filing:
    profile: Profile
    outcome_retention: timedelta

    def rows(self, decision: Decision) -> list[Row]:
        """The last state of each key that the decision writes and keeps."""
        deleted = set(decision.deleted)
        changes = {change.subject: change for change in decision.changes if change.subject not in deleted}
        notes = {note.key: note for note in decision.notes if note.key not in deleted}
        return [
            *filter(None, (self.of_change(c, decision.vectors.get(key)) for key, c in changes.items())),
            *(self.of_note(decision.ledger.user_id, note) for note in notes.values()),
        ]

    def of_change(self, change: Change, vector: bytes | None = None) -> Row | None:
        """None for an event of ids alone."""
        data, key = change.data, change.subject
        if data.turn_id:
            return _row(
                data.user_id, key, "outcome", change, data.seq, self._kept_until(data.user_id, change.time)
            )
        if not (memory := data.memory):
            return None
        kind: Kind = "active" if memory.status == "active" else "closed"
        row = _row(data.user_id, key, kind, memory, data.seq, due_at(memory, self.profile))
        return row._replace(tags=_tags(memory), vector=np.frombuffer(vector, np.float32) if vector else None)

    def of_note(self, user_id: str, note: Note) -> Row:
        return _row(user_id, note.key, "note", note, note.number, self._kept_until(user_id, note.at))

    def cap_due(self, decision: Decision) -> float | None:
        """A user who is over a cap is due for a sweep at once."""
        return decision.at.timestamp() if over_cap(decision.ledger.counts, self.profile) else None

    def _kept_until(self, user_id: str, since: datetime) -> datetime:
        """Rounded up to the user's own hour of the day, so that a day's outcomes go in one sweep."""
        end = since + self.outcome_retention
        step = min(timedelta(days=1), self.outcome_retention).total_seconds()
        return end + timedelta(seconds=(crc32(user_id.encode()) - end.timestamp()) % step)
