"""Decides what new facts do to a user's memories: add, confirm or supersede."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ebbing.memory import (
    Profile,
    Reconciliation,
    Relation,
    Step,
    born,
    compare,
    evicted,
    in_order,
    in_play,
    reconcile,
)
from ebbing.models import Vectors
from ebbing.schemas import Fact, HistoryEntry, Learn, Memory, Origin, covers, digest
from ebbing.stores import SHORTLIST, SHORTLIST_FLOOR, Found, Ledger, Repository

from .pending_decision import PendingDecision, new_id

Pair = tuple[str | None, str, str | None, str]
"""Speaker and text of an older and a newer statement."""


def session_key(session_id: str | None) -> str:
    return digest("session", session_id)


@dataclass(frozen=True)
class Proposal:
    """A fact ready to be reconciled."""

    fact: Fact
    vector: Vectors
    statement: HistoryEntry
    source: str
    metadata: dict[str, Any]
    origin: Origin


def statement_of(command: Learn) -> HistoryEntry:
    turn = command.turn
    return HistoryEntry(
        kind="stated",
        at=turn.at,
        reason="said in a turn",
        session_id=turn.session_id,
        turn_id=turn.turn_id,
        agent_id=turn.agent_id,
    )


async def surroundings(
    repository: Repository, ledger: Ledger, keys: Sequence[str], proposals: Sequence[Proposal]
) -> Found:
    """The rows under `keys`, and the neighbours of all the proposals."""
    if not ledger.number:
        return Found()
    if not proposals:
        return await repository.get(ledger.user_id, keys)
    earliest = min(proposal.statement.at for proposal in proposals)
    by_key, neighbours = await asyncio.gather(
        repository.get(ledger.user_id, keys),
        repository.neighbours(
            ledger,
            np.stack([proposal.vector for proposal in proposals]),
            {proposal.fact.attribute for proposal in proposals if proposal.fact.attribute},
            closed=ledger.closed_until is not None and earliest < ledger.closed_until,
        ),
    )
    return by_key | neighbours


class Learner:
    """Serves one pending decision. Pairs that need the judge gather in `unclear`; meanwhile both sides are kept."""

    def __init__(
        self,
        pending: PendingDecision,
        proposals: Sequence[Proposal],
        profile: Profile,
        policy: Reconciliation,
        verdicts: dict[Pair, Relation] | None,
    ) -> None:
        self._pending, self._profile, self._policy, self._verdicts = pending, profile, policy, verdicts
        self.unclear: dict[Pair, tuple[Fact, Fact]] = {}
        self._ids: list[str] = []
        self._by_attribute: dict[str | None, list[int]] = {}
        shape = len(pending.known.memories) + len(proposals), len(proposals[0].vector) if proposals else 0
        self._matrix = np.empty(shape, np.float32)
        for memory in pending.known.memories.values():
            self._index(memory)

    def _index(self, memory: Memory) -> None:
        self._matrix[len(self._ids)] = self._pending.known.vectors[memory.id]
        if memory.attribute:
            self._by_attribute.setdefault(memory.attribute, []).append(len(self._ids))
        self._ids.append(memory.id)

    def learn(self, proposal: Proposal) -> list[Step]:
        pending = self._pending
        new = born(
            proposal.fact,
            proposal.statement,
            self._profile,
            id=new_id("memory", pending.user_id, pending.seq, proposal.origin),
            user_id=pending.user_id,
            source=proposal.source,
            metadata=proposal.metadata,
        )
        steps = reconcile(new, self._related(new, proposal.vector), self._profile)
        for verb, memory, reason in steps:
            pending.change(verb, memory, reason)
        if steps[0].verb == "added":
            pending.known.vectors[new.id] = proposal.vector
            self._index(new)
        self._end_with_session(pending.known.memories[steps[0].memory.id], proposal)
        return steps

    def _end_with_session(self, memory: Memory, proposal: Proposal) -> None:
        """The session's end overtook this turn."""
        end = self._pending.known.notes.get(session_key(proposal.statement.session_id))
        lives_on = memory.tier != "session" or memory.pinned or memory.stated_at > proposal.statement.at
        if end and covers(end.offsets, proposal.origin) and memory.status == "active" and not lives_on:
            at = max(end.at, memory.created_at)
            self._pending.write(
                "evicted", evicted(memory, "session ended", at, self._profile), "session ended"
            )

    def _related(self, new: Memory, vector: Vectors) -> list[tuple[Memory, Relation]]:
        cosines = self._matrix[: len(self._ids)] @ vector
        near = np.flatnonzero(cosines >= SHORTLIST_FLOOR)
        same_attribute = set(self._by_attribute.get(new.attribute, []))
        related: list[tuple[Memory, Relation]] = []
        for row in sorted(same_attribute.union(near.tolist()), key=lambda row: -cosines[row]):
            if len(related) >= SHORTLIST and row not in same_attribute:
                continue
            memory = self._pending.known.memories[self._ids[row]]
            if in_play(memory, new, self._profile):
                related.append((memory, self._relation(*in_order(memory, new), float(cosines[row]))))
        return related

    def _relation(self, older: Memory, newer: Memory, cosine: float) -> Relation:
        kind = compare(older, newer, cosine, self._policy)
        if kind is not Relation.UNCLEAR or self._verdicts is None:
            return kind
        pair = (older.speaker, older.fact, newer.speaker, newer.fact)
        if pair not in self._verdicts:
            self.unclear[pair] = (older, newer)
        return self._verdicts.get(pair, kind)
