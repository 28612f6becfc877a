"""Decides what new facts do to a user's memories: add, confirm, supersede or hide."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ebbing.memory import (
    Profile,
    Reconciliation,
    Relation,
    Step,
    born,
    evicted,
    guarded,
    hidden,
    in_order,
    in_play,
    reconcile,
    settled,
    terms,
)
from ebbing.models import Vectors
from ebbing.schemas import Finding, HistoryEntry, Learn, Memory, Origin, Seen, covers, digest
from ebbing.stores import SHORTLIST_FLOOR, Found, Ledger, Repository

from .pending_decision import PendingDecision, new_id
from .verdicts import Verdicts

ASKED_TO_FORGET = "the user asked in a chat to forget it"
_JUDGED_BY_MEANING, _JUDGED_BY_TOPIC = 5, 4
_OVERLOOKED_COSINE = 0.6
_FORGET_SHORTLIST = 30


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


async def surroundings(
    repository: Repository, ledger: Ledger, keys: Sequence[str], proposals: Sequence[Proposal]
) -> Found:
    """The rows under `keys`, and the neighbours of all the proposals."""
    if not ledger.number:
        return Found()
    if not proposals:
        return await repository.get(ledger.user_id, keys)
    if any(proposal.fact.forget for proposal in proposals):  # it may be about a memory of any age or status
        return await repository.get(ledger.user_id, keys) | await repository.memories(ledger.user_id)
    keys = [*keys, *(key for proposal in proposals for key in _named(proposal.fact))]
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
        self._origins: dict[str, Origin] = {}
        """The turn or request that last stated each memory, within this decision."""
        shape = len(pending.known.memories) + len(proposals), len(proposals[0].vector) if proposals else 0
        self._matrix = np.empty(shape, np.float32)
        for memory in pending.known.memories.values():
            self._index(memory)

    def _index(self, memory: Memory) -> None:
        self._matrix[len(self._ids)] = self._pending.known.vectors[memory.id]
        self._ids.append(memory.id)

    def learn(self, proposal: Proposal) -> list[Step]:
        if proposal.fact.forget:
            self._forget(proposal)
            return []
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
        related = [
            (memory, self._relation(memory, new, cosine, proposal))
            for memory, cosine in self._shortlist(new, proposal)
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

    def _closest_first(self, vector: Vectors) -> Iterator[tuple[Memory, float]]:
        cosines = self._matrix[: len(self._ids)] @ vector
        for row in np.argsort(-cosines, kind="stable").tolist():
            yield self._pending.known.memories[self._ids[row]], cosines.item(row)

    def _shortlist(self, new: Memory, proposal: Proposal) -> Iterator[tuple[Memory, float]]:
        """The nearest in meaning, the nearest on its topic, and those that the extractor named."""
        named, near, topical = _named(proposal.fact), 0, 0
        for memory, cosine in self._closest_first(proposal.vector):
            is_near = cosine >= SHORTLIST_FLOOR and near < _JUDGED_BY_MEANING
            is_topical = new.attribute and memory.attribute == new.attribute and topical < _JUDGED_BY_TOPIC
            if (is_near or is_topical or memory.id in named) and in_play(memory, new, self._profile):
                near, topical = near + is_near, topical + (not is_near)
                yield memory, cosine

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

    def _forget(self, proposal: Proposal) -> None:
        """A memory goes with its earlier versions. One that has a successor goes alone."""
        pending, asked = self._pending, set(terms(proposal.fact.fact))
        scored = [
            (
                cosine + len(asked.intersection(terms(memory.fact))) / 2 + (memory.seq > pending.seq - 8) / 2,
                memory,
            )
            for memory, cosine in self._closest_first(proposal.vector)
            if not memory.hidden and memory.created_at <= proposal.statement.at
        ]
        shortlist = [memory for _, memory in sorted(scored, key=lambda pair: -pair[0])[:_FORGET_SHORTLIST]]
        waiting = [
            *proposal.fact.replaces,
            *self._verdicts.covered((proposal.fact.fact, proposal.statement.at), shortlist),
        ]
        while waiting:
            if (memory := pending.known.memories.get(waiting.pop())) and not memory.hidden:
                verb = "updated" if memory.status == "evicted" else "evicted"
                pending.write(
                    verb, hidden(memory, ASKED_TO_FORGET, pending.now, self._profile), ASKED_TO_FORGET
                )
                waiting += memory.supersedes


def _extractors_verdict(memory: Memory, cosine: float, proposal: Proposal) -> Relation | None:
    """None if the extractor did not read the memory as it is now, and should have."""
    finding, seen = proposal.fact, proposal.seen
    if not seen or memory.seq > seen.seq:
        return None
    if memory.id in finding.replaces:
        return Relation.UPDATE
    if memory.id == finding.repeats:
        return Relation.SAME
    overlooked = memory.id not in seen.ids and (cosine >= _OVERLOOKED_COSINE or memory.status != "active")
    return None if overlooked else Relation.DISTINCT
