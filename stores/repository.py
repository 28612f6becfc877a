"""Memories, outcomes and decisions as rows: written once, for both stores."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from zlib import crc32

from ebbing.memory import Profile, due_at, evictable, last_session, over_cap
from ebbing.models import Vectors
from ebbing.schemas import Change, Memory, Offsets, Record, chunks, covers, digest

from .records import Decision, Ledger, Note
from .rows import Kind, Row, Store

SHORTLIST = 8
SHORTLIST_FLOOR = 0.3
DECODED_AT_ONCE = 1_000
"""A large user is loaded in parts, with other users' queries in between."""
_POSITIONS_PER_DECISION = 1_000_000
_SWEEP_ROWS = 5_000
_FENCE_LASTS = timedelta(days=1)
_ABANDONED_AFTER = timedelta(seconds=30)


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

    def __or__(self, other: "Found") -> "Found":
        return Found(
            self.memories | other.memories,
            self.vectors | other.vectors,
            self.outcomes | other.outcomes,
            self.notes | other.notes,
        )


def _row(
    user_id: str, key: str, kind: Kind, record: Record, position: int, due: datetime | None, **rest: Any
) -> Row:
    body = record.model_dump_json(exclude_none=True)
    return Row(user_id, key, kind, body, position, due.timestamp() if due else None, **rest)


def _decision_row(decision: Decision, kind: Kind, due: datetime | None) -> Row:
    ledger = decision.ledger
    return _row(ledger.user_id, f"decision:{ledger.number}", kind, decision, ledger.number, due)


def _fence(user_id: str, number: int, now: datetime) -> Row:
    """An old decision's number stays taken for a while, to stop a writer that has stalled."""
    return _decision_row(Decision(ledger=Ledger(user_id=user_id, number=number)), "spent", now + _FENCE_LASTS)


def _session_tag(session_id: str) -> str:
    """SQLite's JSON functions cut text short at a NUL."""
    return f"session-hash:{digest(session_id)}" if "\0" in session_id else f"session:{session_id}"


def _tags(memory: Memory) -> tuple[str, ...]:
    tags = [f"attribute:{memory.attribute}"] if memory.attribute else []
    if memory.tier == "session" and evictable(memory) and (session_id := last_session(memory)):
        tags.append(_session_tag(session_id))
    return tuple(tags)


class Repository:
    def __init__(
        self, store: Store, profile: Profile, outcome_retention: timedelta, seq_floor: int = 0
    ) -> None:
        self._store, self._profile = store, profile
        self._outcome_retention, self._seq_floor = outcome_retention, seq_floor

    async def get(self, user_id: str, keys: Iterable[str]) -> Found:
        return Found.of(await self._store.get(user_id, list(dict.fromkeys(keys))))

    async def memories(self, user_id: str) -> Found:
        found = Found()
        for part in chunks(await self._store.scan(user_id, ["active", "closed"]), DECODED_AT_ONCE):
            found |= Found.of(part)
            await asyncio.sleep(0)
        return found

    async def keys(self, user_id: str) -> dict[str, Kind]:
        """All that an erase removes."""
        rows = await self._store.scan(user_id, ["active", "closed", "outcome", "note"])
        return {row.key: row.kind for row in rows}

    async def neighbours(
        self, ledger: Ledger, vectors: Vectors, attributes: Iterable[str], closed: bool
    ) -> Found:
        """At least the nearest to each vector, and those with one of the attributes."""
        user_id = ledger.user_id
        # Searches for a batch would return about as much as a small user has, and cost a round trip each.
        if not closed and len(vectors) > 1 and sum(ledger.counts.values()) <= SHORTLIST * len(vectors):
            return Found.of(await self._store.scan(user_id, ["active"]))
        kinds: list[Kind] = ["active", "closed"] if closed else ["active"]
        pages = await asyncio.gather(
            self._store.tagged(user_id, [f"attribute:{attribute}" for attribute in attributes]),
            *(self._store.nearest(user_id, kind, vectors, SHORTLIST, SHORTLIST_FLOOR) for kind in kinds),
        )
        return Found.of(row for page in pages for row in page)

    async def of_session(self, user_id: str, session_id: str) -> Found:
        """The memories that end with a session."""
        return Found.of(await self._store.tagged(user_id, [_session_tag(session_id)]))

    async def due(self, user_id: str, now: datetime) -> Found:
        return Found.of(await self._store.due(user_id, now.timestamp(), _SWEEP_ROWS))

    async def due_users(self, now: datetime) -> list[str]:
        return await self._store.due_users(now.timestamp(), 2 * _SWEEP_ROWS)

    async def prune(self, now: datetime) -> None:
        await self._store.prune(now.timestamp())

    async def last_decision(self, user_id: str) -> Decision:
        if rows := await self._store.scan(user_id, ["ledger"]):
            return Decision.model_validate_json(rows[-1].body)
        return Decision(ledger=Ledger(user_id=user_id, seq=self._seq_floor))

    async def screening(
        self, user_id: str, turn_keys: Iterable[str]
    ) -> tuple[Offsets, dict[str, str | None]]:
        """The user's erase marker, and the content digest of those turns that have been applied."""
        decision, found = await asyncio.gather(self.last_decision(user_id), self.get(user_id, turn_keys))
        marker = decision.ledger.erased
        # An erase in progress has not deleted the old outcomes yet.
        return marker, {
            key: outcome.data.digest
            for key, outcome in found.outcomes.items()
            if outcome.verb == "applied" and outcome.data.origin and not covers(marker, outcome.data.origin)
        }

    async def persist(self, decision: Decision, now: datetime) -> bool:
        """False if another writer has taken this number. Should we die, a sweep finds the decision."""
        return await self._store.create(_decision_row(decision, "ledger", now + _ABANDONED_AFTER))

    async def overtaken(self, decision: Decision) -> bool:
        ledger = decision.ledger
        return bool(await self._store.get(ledger.user_id, [f"decision:{ledger.number + 1}"]))

    async def unfinished(self, decision: Decision) -> bool:
        """False once any writer has carried it out."""
        latest = await self.last_decision(decision.ledger.user_id)
        if latest.ledger.number == decision.ledger.number:
            return latest.at is not None
        return latest.ledger.number < decision.ledger.number

    async def apply(
        self, decision: Decision, vectors: Mapping[str, Vectors], now: datetime, again: bool
    ) -> None:
        """Outcomes become visible after the memories that they stand for."""
        user_id, number = decision.ledger.user_id, decision.ledger.number
        rows = self._rows(decision, vectors)
        memories, proofs = [r for r in rows if r.vector is not None], [r for r in rows if r.vector is None]
        doomed = list(decision.deleted)
        if again:
            # Repeating an interrupted write would not mend Weaviate's indexes; deleting first does. But a sound
            # outcome or note must never be absent: another writer may be deciding the same commands again.
            doomed += [*(row.key for row in memories), *await self._store.half_written(proofs)]
        if doomed:
            await self._store.delete(user_id, doomed)
        await self._store.put(memories, proofs + ([_fence(user_id, number - 1, now)] if number > 1 else []))

    async def finish(self, ledger: Ledger, now: datetime) -> None:
        """Replace the decision, which holds text, by its ledger."""
        due = now if over_cap(ledger.counts, self._profile) else None
        await self._store.put([_decision_row(Decision(ledger=ledger), "ledger", due)])

    async def retire(self, ledger: Ledger, now: datetime) -> None:
        await self._store.put([_fence(ledger.user_id, ledger.number, now)])

    def _kept_until(self, user_id: str, since: datetime) -> datetime:
        """Rounded up to the user's own hour of the day, so that a day's outcomes go in one sweep."""
        end = since + self._outcome_retention
        step = min(timedelta(days=1), self._outcome_retention).total_seconds()
        return end + timedelta(seconds=(crc32(user_id.encode()) - end.timestamp()) % step)

    def _rows(self, decision: Decision, vectors: Mapping[str, Vectors]) -> Sequence[Row]:
        user_id, deleted = decision.ledger.user_id, set(decision.deleted)
        records: dict[str, Change | Note] = {change.subject: change for change in decision.changes}
        records |= {note.key: note for note in decision.notes}
        rows = []
        first = decision.ledger.number * _POSITIONS_PER_DECISION
        for position, (key, record) in enumerate(records.items(), first):
            if key in deleted:
                continue
            if isinstance(record, Note):
                rows.append(
                    _row(user_id, key, "note", record, position, self._kept_until(user_id, record.at))
                )
            elif record.data.turn_id:
                rows.append(
                    _row(user_id, key, "outcome", record, position, self._kept_until(user_id, record.time))
                )
            elif memory := record.data.memory:
                kind: Kind = "active" if memory.status == "active" else "closed"
                due = due_at(memory, self._profile)
                rows.append(
                    _row(user_id, key, kind, memory, position, due, tags=_tags(memory), vector=vectors[key])
                )
        return rows
