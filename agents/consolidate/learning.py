"""Decides what new facts do to a user's memories: add, confirm, supersede or hide."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.memory import (
    Profile,
    Reconciliation,
    Relation,
    Step,
    born,
    evicted,
    guarded,
    in_order,
    in_play,
    reconcile,
    settled,
)
from ebbing.models import Vectors
from ebbing.schemas import Finding, HistoryEntry, Learn, Memory, Origin, Seen, covers, digest
from ebbing.stores import SHORTLIST_FLOOR, Found, Repository

from .forgetting import hide
from .pending_decision import PendingDecision, new_id
from .verdicts import Verdicts

_JUDGED_BY_MEANING, _JUDGED_BY_TOPIC = 5, 4
_OVERLOOKED_COSINE = 0.6
_SAME_MATTER = 0.85


def session_key(session_id: str | None) -> str:
    return digest("session", session_id)


@dataclass(frozen=True)
class Proposal:
    """A fact ready to be reconciled."""

    fact: Finding
    vector: Vectors
    statement: HistoryEntry
    source: str
    metadata: dict[str, Any]
    origin: Origin
    seen: Seen | None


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


def _named(finding: Finding) -> list[str]:
    return [*finding.replaces, *filter(None, [finding.repeats])]


async def surroundings(repository: Repository, keys: Sequence[str], proposals: Sequence[Proposal]) -> Found:
    """The rows under `keys`, and the neighbours of all the proposals."""
    ledger = repository.ledger
    if not ledger.number:
        return Found()
    found = await repository.get([*keys, *(key for proposal in proposals for key in _named(proposal.fact))])
    if not proposals:
        return found
    if any(proposal.fact.forget for proposal in proposals):  # it may be about a memory of any age or status
        return found | await repository.memories()
    earliest = min(proposal.statement.at for proposal in proposals)
    return found | await repository.neighbours(
        np.stack([proposal.vector for proposal in proposals]),
        {proposal.fact.attribute for proposal in proposals if proposal.fact.attribute},
        closed=ledger.closed_until is not None and earliest < ledger.closed_until,
    )


class Learner:
    """Serves one pending decision. Questions for the judge gather in `verdicts`; meanwhile both sides are kept."""

    def __init__(
        self,
        pending: PendingDecision,
        proposals: Sequence[Proposal],
        profile: Profile,
        policy: Reconciliation,
        verdicts: Verdicts,
    ) -> None:
        self._pending, self._profile, self._policy, self._verdicts = pending, profile, policy, verdicts
        self._ids: list[str] = []
        self._rows: dict[str, int] = {}
        self._by_attribute: dict[str | None, list[int]] = {}
        self._origins: dict[str, Origin] = {}
        """The turn or request that last stated each memory, within this decision."""
        shape = len(pending.known.memories) + len(proposals), len(proposals[0].vector) if proposals else 0
        self._matrix = np.empty(shape, np.float32)
        for memory in pending.known.memories.values():
            self._index(memory)

    def _index(self, memory: Memory) -> None:
        self._matrix[len(self._ids)] = self._pending.known.vectors[memory.id]
        self._rows[memory.id] = len(self._ids)
        if memory.attribute:
            self._by_attribute.setdefault(memory.attribute, []).append(len(self._ids))
        self._ids.append(memory.id)

    def learn(self, proposal: Proposal) -> list[Step]:
        pending = self._pending
        cosines = np.vecdot(self._matrix[: len(self._ids)], proposal.vector)
        if proposal.fact.forget:
            by_id = dict(zip(self._ids, cosines.tolist(), strict=True))
            hide(pending, proposal.fact, proposal.statement, by_id, self._verdicts, self._profile)
            return []
        new = born(
            proposal.fact,
            proposal.statement,
            self._profile,
            id=new_id("memory", pending.user_id, pending.seq, proposal.origin),
            user_id=pending.user_id,
            source=proposal.source,
            metadata=proposal.metadata,
        )
        if proposal.source != "api" and self._was_asked_to_forget(new, cosines):
            return []
        related = [
            (memory, self._relation(memory, new, cosine, proposal))
            for memory, cosine in self._shortlist(new, proposal, cosines)
        ]
        steps = reconcile(new, related, self._profile)
        for verb, memory, reason in steps:
            pending.change(verb, memory, reason)
        if steps[0].verb == "added":
            pending.known.vectors[new.id] = proposal.vector
            self._index(new)
        self._origins[steps[0].memory.id] = proposal.origin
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

    def _shortlist(self, new: Memory, proposal: Proposal, cosines: Vectors) -> list[tuple[Memory, float]]:
        """The nearest in meaning, the nearest on its topic, and those that the extractor named. Closest first."""
        memories = self._pending.known.memories

        def closest(rows: NDArray[np.intp], count: int) -> list[int]:
            ordered = map(int, rows[np.argsort(-cosines[rows], kind="stable")])
            return [
                *islice((r for r in ordered if in_play(memories[self._ids[r]], new, self._profile)), count)
            ]

        named = [self._rows[key] for key in _named(proposal.fact) if key in self._rows]
        rows = {
            *closest((cosines >= SHORTLIST_FLOOR).nonzero()[0], _JUDGED_BY_MEANING),
            *closest(np.array(self._by_attribute.get(new.attribute, []), np.intp), _JUDGED_BY_TOPIC),
            *closest(np.array(named, np.intp), len(named)),
        }
        return [
            (memories[self._ids[row]], cosines.item(row))
            for row in sorted(rows, key=lambda r: (-cosines[r], r))
        ]

    def _was_asked_to_forget(self, new: Memory, cosines: Vectors) -> bool:
        """The turn is late, and the user has since asked to forget the same."""
        alike = (
            self._pending.known.memories[self._ids[row]] for row in (cosines >= _SAME_MATTER).nonzero()[0]
        )
        return any(
            memory.hidden
            and memory.evicted_at
            and memory.evicted_at > new.created_at
            and memory.speaker == new.speaker
            for memory in alike
        )

    def _relation(self, memory: Memory, new: Memory, cosine: float, proposal: Proposal) -> Relation:
        older, newer = in_order(memory, new)
        if relation := settled(older, newer, cosine, self._policy):
            return relation
        if self._origins.get(memory.id) == proposal.origin:  # what is said in one breath holds together
            return Relation.DISTINCT
        verdict = _extractors_verdict(memory, cosine, proposal)
        # Ending a safety fact takes a second, closer look.
        if verdict is None or (verdict is Relation.UPDATE and older.safety):
            verdict = self._verdicts.relation(older, newer)
        return guarded(verdict, older, newer)


def _extractors_verdict(memory: Memory, cosine: float, proposal: Proposal) -> Relation | None:
    """None if the extractor did not read the memory as it is now, and should have."""
    finding, seen = proposal.fact, proposal.seen
    if not seen or finding.garbled or memory.seq > seen.seq:
        return None
    if memory.id in finding.replaces:
        return Relation.UPDATE
    if memory.id == finding.repeats:
        return Relation.SAME
    overlooked = memory.id not in seen.ids and (cosine >= _OVERLOOKED_COSINE or memory.status != "active")
    return None if overlooked else Relation.DISTINCT
