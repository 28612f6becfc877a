"""What a new statement does to the memories around it. All is judged at the statement's own time."""

from collections.abc import Sequence
from typing import NamedTuple

from ebbing.schemas import HistoryEntry, Memory

from ..lifecycle.forgetting_curve import ends_at, valid_at
from ..lifecycle.transitions import confirmed, succeeding, superseded
from ..profile import Profile
from .relation import Relation

_MOST_OUTDATED = 32


class Step(NamedTuple):
    verb: str
    memory: Memory
    reason: str


def in_play(memory: Memory, new: Memory, profile: Profile) -> bool:
    """What had ended before the statement was made has no bearing on it."""
    end = ends_at(memory, profile)
    return not memory.hidden and (end is None or end > new.created_at)


def in_order(memory: Memory, new: Memory) -> tuple[Memory, Memory]:
    return (memory, new) if memory.created_at <= new.created_at else (new, memory)


def _next_statement(memory: Memory, new: Memory) -> HistoryEntry:
    later = (e for e in memory.history if e.kind == "stated" and e.at > new.created_at)
    return next(later, HistoryEntry(kind="stated", at=memory.stated_at))


def _outdating(memory: Memory, older: Sequence[Memory]) -> Memory:
    ids = dict.fromkeys((*memory.outdates, *(other.id for other in older)))
    return memory.changed(outdates=tuple(ids)[-_MOST_OUTDATED:]) if older else memory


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
    doubtful = [memory for memory, kind in related if kind is Relation.UNCLEAR]
    outdated = [memory for memory in doubtful if memory.stated_at <= at]
    if twin:
        steps = [
            Step(
                "confirmed",
                _outdating(succeeding(confirmed(twin, new, profile), *displaced), outdated),
                "stated again",
            )
        ]
    else:
        reason = "arrived after a newer value" if successor else "new fact"
        steps = [Step("added", _outdating(succeeding(closed, *displaced), outdated), reason)]
        if successor:
            steps.append(Step("updated", succeeding(successor, new), "an older value arrived late"))
    winner, statement = steps[0].memory, new.history[0]
    later = (memory for memory in doubtful if memory.stated_at > at)
    steps += [
        Step("updated", _outdating(memory, [winner]), "an older value arrived late") for memory in later
    ]
    return steps + [Step("superseded", superseded(m, winner, statement), "newer value") for m in displaced]
