"""Brings a partition's log up to date with a store of format 1. Its rows are then written like any that are lost."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from ebbing.agents import PendingDecision
from ebbing.memory import evictable
from ebbing.schemas import Change, Memory
from ebbing.stores import (
    Decision,
    Filing,
    Fold,
    FormerDecision,
    Ledger,
    Ledgers,
    Note,
    identified,
    vouching_for,
)

if TYPE_CHECKING:
    from ebbing.stores import FormerCollection, FormerMeta, FormerRows

CARRIED_OVER = "carried over from the store"


@dataclass(frozen=True)
class Former:
    collection: "FormerCollection"
    meta: "FormerMeta"

    async def is_ahead_of(self, ledgers: Ledgers) -> bool:
        partitions = list(ledgers.layouts)
        for partition, rows in zip(
            partitions, await asyncio.gather(*map(self.collection.rows, partitions)), strict=True
        ):
            if any(
                _last_decision(rows, user).ledger.seq > ledgers.get(user).seq
                for user in rows.users(partition)
            ):
                return True
        return False


def _last_decision(rows: "FormerRows | None", user_id: str) -> FormerDecision:
    body = [None, *rows.bodies(user_id, "ledger")][-1] if rows else None
    return (
        FormerDecision.model_validate_json(body) if body else FormerDecision(ledger=Ledger(user_id=user_id))
    )


def _counted(ledger: Ledger, memories: list[Memory]) -> Ledger:
    counts = Counter(memory.category for memory in memories if evictable(memory))
    ends = filter(None, (memory.valid_to for memory in memories))
    return ledger.changed(counts=dict(counts), closed_until=max(ends, default=None))


@dataclass(frozen=True)
class Upgrade:
    """The log outranks the store, where a late write may have brought back what was erased or forgotten."""

    fold: Fold
    rows: "FormerRows | None"
    filing: Filing
    seq_floor: int
    now: datetime
    source: str

    def _bodies(self, user_id: str, *kinds: str) -> Iterable[str]:
        return self.rows.bodies(user_id, *kinds) if self.rows else ()

    def decision(self, user_id: str) -> Decision:
        """What must be published for the log to hold all of this user, with the ledger that vouches for it."""
        last = _last_decision(self.rows, user_id)
        if last.at and self.fold.seq(user_id) > last.ledger.seq:  # the store is older than the log
            last = FormerDecision(ledger=last.ledger)
        self._learn(last.changes, last.tombstones)
        pending = PendingDecision(self._ledger(last.ledger), self.now, self.source)
        self._settle(pending, last)
        self._carry_over(pending, set(last.deleted))
        pending.forced = True
        decision = pending.decision()
        assert decision
        self._learn(decision.changes, decision.tombstones)
        return decision.changed(ledger=self._vouching(decision))

    def _learn(self, changes: Iterable[Change], tombstones: Iterable[str]) -> None:
        for change in changes:
            self.fold.add(change)
        for key in tombstones:
            self.fold.bury(key)

    def _ledger(self, old: Ledger) -> Ledger:
        marker = self.fold.marker(old.user_id)
        erased = old.erased | {log: max(offset, old.erased.get(log, 0)) for log, offset in marker.items()}
        return old.changed(seq=max(old.seq, self.fold.seq(old.user_id), self.seq_floor), erased=erased)

    def _settle(self, pending: PendingDecision, last: FormerDecision) -> None:
        """The unfinished decision, and whatever a stalled writer has left as a key's last record."""
        for change in last.changes:
            pending.repeat(change)
        pending.delete(last.tombstones, published=True)
        for key, state in self.fold.unsettled(pending.user_id):
            pending.repeat(state) if state else pending.delete([key], published=True)
        stored = map(Note.model_validate_json, self._bodies(pending.user_id, "note"))
        # The log has some if an earlier attempt was interrupted.
        notes = {note.key: note for note in (*self.fold.notes(pending.user_id), *stored, *last.notes)}
        for key in sorted(notes.keys() - set(last.deleted).difference(note.key for note in last.notes)):
            pending.note(notes[key])

    def _carry_over(self, pending: PendingDecision, deleted: set[str]) -> None:
        """What only the store holds, because the topic has lost records."""
        user_id = pending.user_id
        for memory in map(Memory.model_validate_json, self._bodies(user_id, "active", "closed")):
            if memory.id not in deleted and not self.fold.accounts_for(user_id, memory.id, memory.seq):
                pending.write("updated", memory, CARRIED_OVER)
        for outcome in map(Change.model_validate_json, self._bodies(user_id, "outcome")):
            if outcome.subject not in deleted and not self.fold.accounts_for(
                user_id, outcome.subject, outcome.data.seq
            ):
                pending.repeat(outcome)

    def _vouching(self, decision: Decision) -> Ledger:
        changes = self.fold.changes(decision.ledger.user_id)
        rows = self.filing.rows(decision.changed(changes=tuple(changes), deleted=()))
        ledger = _counted(decision.ledger, [change.data.memory for change in changes if change.data.memory])
        return vouching_for(ledger, [*map(identified, rows)])
