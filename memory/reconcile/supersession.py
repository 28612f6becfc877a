"""What a new statement does to the memories around it. All is judged at the statement's own time."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ebbing.schemas import HistoryEntry, Memory

from ..lifecycle.forgetting_curve import ends_at, valid_at
from ..lifecycle.transitions import confirmed, succeeding, superseded
from ..profile import Profile
from .relation import Relation
from .statements import relate

Reconciliation = Literal["rules", "bands"]
DUPLICATE_BAND = 0.985
REPLACE_BAND = 0.94


class Step(NamedTuple):
    verb: str
    memory: Memory
    reason: str


def in_play(memory: Memory, new: Memory, profile: Profile) -> bool:
    """What had ended before the statement was made has no bearing on it."""
    end = ends_at(memory, profile)
    return end is None or end > new.created_at


def in_order(memory: Memory, new: Memory) -> tuple[Memory, Memory]:
    return (memory, new) if memory.created_at <= new.created_at else (new, memory)


def compare(older: Memory, newer: Memory, cosine: float, policy: Reconciliation) -> Relation:
    """Only the rules may merge or retire a safety fact: neither a cosine nor a model's opinion."""
    if older.safety or newer.safety:
        by_rules = relate(older, newer, cosine)
        return Relation.DISTINCT if by_rules is Relation.UNCLEAR else by_rules
    if policy == "rules":
        return relate(older, newer, cosine)
    if cosine >= DUPLICATE_BAND:
        return Relation.SAME
    return Relation.UPDATE if cosine >= REPLACE_BAND else Relation.DISTINCT


def _next_statement(memory: Memory, new: Memory) -> HistoryEntry:
    later = (e for e in memory.history if e.kind == "stated" and e.at > new.created_at)
    return next(later, HistoryEntry(kind="stated", at=memory.stated_at))


def reconcile(new: Memory, related: Sequence[tuple[Memory, Relation]], profile: Profile) -> list[Step]:
    """The first step says what became of `new`. `related` is in play, and closest first."""
    at = new.created_at
    rivals = [memory for memory, kind in related if kind is Relation.UPDATE]
    displaced = [memory for memory in rivals if memory.stated_at <= at]
    newer = [(_next_statement(memory, new), memory) for memory in rivals if memory.stated_at > at]
    overtaken_by, successor = min(newer, key=lambda pair: pair[0].at, default=(None, None))
    if successor and overtaken_by and valid_at(new, overtaken_by.at, profile):
        closed = superseded(new, successor, overtaken_by)
    else:
        closed, successor = new, None

    # A twin that begins later is the same memory only if this statement would have lasted until then.
    twins = (memory for memory, kind in related if kind is Relation.SAME)
    twin = next((m for m in twins if m.created_at <= at or valid_at(closed, m.created_at, profile)), None)
    if twin:
        steps = [Step("confirmed", succeeding(confirmed(twin, new, profile), *displaced), "stated again")]
    else:
        reason = "arrived after a newer value" if successor else "new fact"
        steps = [Step("added", succeeding(closed, *displaced), reason)]
        if successor:
            steps.append(Step("updated", succeeding(successor, new), "an older value arrived late"))
    winner, statement = steps[0].memory, new.history[0]
    return steps + [Step("superseded", superseded(m, winner, statement), "newer value") for m in displaced]
