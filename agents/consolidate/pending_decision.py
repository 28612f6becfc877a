"""A decision in the making: the memories that have been read, and the changes made to them so far."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from ebbing.memory import evictable
from ebbing.schemas import (
    Change,
    ChangeData,
    Memory,
    Offsets,
    Origin,
    TurnHeader,
    covers,
    digest,
    erasure_key,
)
from ebbing.stores import Decision, Found, Ledger, Note

_VERSION = 14
_MARK = 28


def _plain_id(*parts: object) -> str:
    return str(UUID(digest(*parts), version=4))


def _marked(user_id: str, uuid: str) -> str:
    start = f"{uuid[:_VERSION]}8{uuid[_VERSION + 1 : _MARK]}"
    return start + digest("owner", user_id, start)[:8]


def new_id(kind: str, user_id: str, *parts: object) -> str:
    """A UUID of version 8 that ends in a hash of its user, so that an import can tell whose it is."""
    return _marked(user_id, _plain_id(kind, user_id, *parts))


def imported_id(user_id: str, memory_id: str, named_user: str) -> str:
    """`changes` is keyed by id alone, so a copy for another user must not keep the original's.

    Only of an id without a mark is the file believed about whose it is.
    """
    if memory_id[_VERSION : _VERSION + 1] == "8":
        return memory_id if memory_id == _marked(user_id, memory_id) else new_id("copy", user_id, memory_id)
    return memory_id if named_user == user_id else _plain_id("copy", user_id, memory_id)


class PendingDecision:
    def __init__(self, ledger: Ledger, now: datetime, source: str) -> None:
        self.ledger, self.now, self._source = ledger, now, source
        self.user_id, self.seq = ledger.user_id, ledger.seq
        self.known = Found()
        self.traceparent: str | None = None
        self.forced = False
        """Whether to commit even with nothing in it, so that the ledger is written again."""
        self.spared: tuple[Origin, ...] = ()
        """The turns that an erase takes with it, though they were accepted after it."""
        self._counts = Counter(ledger.counts)
        self._changes: list[Change] = []
        self._notes: list[Note] = []
        self._deleted: dict[str, bool] = {}

    def read(self, found: Found) -> None:
        """What this decision has already changed stands."""
        self.known = found | self.known
        for key in self._deleted:
            self.known.memories.pop(key, None)

    def emit(self, kind: str, subject: str, reason: str, **data: Any) -> Change:
        self.seq += 1
        change = Change(
            id=_plain_id("event", self._source, self.user_id, self.seq),
            source=self._source,
            type=f"ebbing.{kind}",
            subject=subject,
            time=self.now,
            traceparent=self.traceparent,
            data=ChangeData(user_id=self.user_id, seq=self.seq, reason=reason, **data),
        )
        self._changes.append(change)
        return change

    def repeat(self, change: Change) -> None:
        self._changes.append(change)

    def _uncount(self, memory_id: str) -> None:
        if (old := self.known.memories.get(memory_id)) and evictable(old):
            self._counts[old.category] -= 1

    def write(self, verb: str, memory: Memory, reason: str) -> None:
        self._uncount(memory.id)
        self._counts[memory.category] += evictable(memory)
        if memory.valid_to:
            closed_until = max(memory.valid_to, self.ledger.closed_until or memory.valid_to)
            self.ledger = self.ledger.changed(closed_until=closed_until)
        memory = self.known.memories[memory.id] = memory.changed(seq=self.seq + 1)
        self.emit(f"memory.{verb}", memory.id, reason, memory_id=memory.id, memory=memory)

    def change(self, verb: str, memory: Memory, reason: str) -> bool:
        """Write it if it differs."""
        differs = memory != self.known.memories.get(memory.id)
        if differs:
            self.write(verb, memory, reason)
        return differs

    def remove(self, verb: str, memory_id: str, reason: str) -> None:
        """Sinks may drop the tombstone, so an event of ids alone goes before it."""
        self._uncount(memory_id)
        self.known.memories.pop(memory_id, None)
        self.emit(f"memory.{verb}", memory_id, reason, memory_id=memory_id)
        self.delete([memory_id], published=True)

    def delete(self, keys: Iterable[str], *, published: bool) -> None:
        self._deleted |= dict.fromkeys(keys, published)

    def outcome(self, turn: TurnHeader, verb: str, reason: str) -> None:
        """An erased turn's outcome outlives the erase, so it does not name the session."""
        session_id = None if covers(self.ledger.erased, turn.origin) else turn.session_id
        identity = {"turn_id": turn.turn_id, "session_id": session_id, "origin": turn.origin}
        content = turn.digest if verb == "applied" else None
        self.known.outcomes[turn.key] = self.emit(
            f"turn.{verb}", turn.key, reason, digest=content, **identity
        )

    def note(self, note: Note) -> None:
        note = self.known.notes[note.key] = note.changed(number=self.ledger.number + 1)
        self._notes.append(note)

    def erase(self, offsets: Offsets) -> None:
        old = self.ledger.erased
        marker = old | {log: max(offset, old.get(log, 0)) for log, offset in offsets.items() if offset}
        self.ledger = self.ledger.changed(erased=marker, closed_until=None)
        self._counts.clear()
        self.emit("user.erased", erasure_key(self.user_id), "erased by request", offsets=marker)

    def recount(self, memories: Iterable[Memory]) -> None:
        self._counts = Counter(memory.category for memory in memories if evictable(memory))

    def decision(self) -> Decision | None:
        if not (self._changes or self._notes or self._deleted or self.forced):
            return None
        return Decision(
            ledger=self.ledger.changed(
                number=self.ledger.number + 1, seq=self.seq, counts=dict(+self._counts)
            ),
            at=self.now,
            changes=tuple(self._changes),
            vectors={
                key: self.known.vectors[key].tobytes()
                for key in dict.fromkeys(change.subject for change in self._changes)
                if key in self.known.memories and key in self.known.vectors
            },
            notes=tuple(self._notes),
            deleted=tuple(self._deleted),
            tombstones=tuple(key for key, published in self._deleted.items() if published),
        )
