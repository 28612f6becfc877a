"""Compares the memories that a conversation left with its labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from ebbing.schemas import Memory, Tier, Turn

from .golden import Conversation, Expected, LabelledTurn


class Measure(NamedTuple):
    title: str
    more_is_better: bool


MEASURES = {
    "found": Measure("facts found", True),
    "safety_kept": Measure("safety facts kept", True),
    "tiered": Measure("found facts tiered rightly", True),
    "dated": Measure("event dates right", True),
    "updates": Measure("updates caught", True),
    "repeats": Measure("repeats merged", True),
    "junk": Measure("turns with no fact that stored junk", False),
    "retired": Measure("true facts wrongly retired", False),
    "false_safety": Measure("ordinary facts made safety facts", False),
    "leaked": Measure("forbidden text stored", False),
    "failed": Measure("turns failed", False),
}


class Share(BaseModel):
    count: int = 0
    of: int = 0


class Miss(BaseModel):
    measure: str
    conversation: str
    said: str
    stored: list[str]


class Report(BaseModel):
    extractor: str = ""
    user_turns: int = 0
    tokens: dict[str, int] = {}
    measures: dict[str, Share] = {name: Share() for name in MEASURES}
    tiers: dict[Tier, Counter[Tier]] = {}
    """For each labelled tier, the tiers that were given."""
    misses: list[Miss] = []

    @property
    def safety_lost(self) -> int:
        return self.measures["safety_kept"].of - self.measures["safety_kept"].count


def _ids(memories: Sequence[Memory]) -> set[str]:
    return {memory.id for memory in memories}


def _retired(memories: Sequence[Memory]) -> bool:
    """Fading with time is the design at work; only being superseded is a judgement."""
    return all(memory.status == "superseded" for memory in memories)


class Scorer:
    """Adds one conversation to a report."""

    def __init__(self, report: Report, conversation: Conversation, memories: Sequence[Memory]) -> None:
        self._report, self._conversation, self._memories = report, conversation, memories
        self._replaced = {fact.replaces for turn in conversation.turns for fact in turn.facts} - {None}
        self._earlier: dict[str | None, list[Memory]] = {}

    def score(self, turns: Sequence[Turn], failed: set[str | None]) -> None:
        for labels, turn in zip(self._conversation.turns, turns, strict=True):
            stored = [memory for memory in self._memories if turn.turn_id in memory.source_turn_ids]
            outcomes = self._leaks(labels)
            if turn.role == "user":
                self._report.user_turns += 1
                outcomes.append(("failed", turn.turn_id in failed))
                outcomes += [] if labels.facts else [("junk", bool(stored))]
            for fact in labels.facts:
                outcomes += self._outcomes(fact, [memory for memory in stored if fact.matches(memory.fact)])
            for name, happened in outcomes:
                self._count(name, happened, turn, stored)

    def _leaks(self, labels: LabelledTurn) -> list[tuple[str, bool]]:
        kept = "\n".join(text for m in self._memories for text in (m.fact, m.quote or "", *m.entities))
        return [("leaked", text.casefold() in kept.casefold()) for text in labels.never]

    def _outcomes(self, fact: Expected, found: list[Memory]) -> list[tuple[str, bool]]:
        still_true = self._replaced.isdisjoint({fact.id, fact.repeats})
        old, twin = self._earlier.get(fact.replaces, []), self._earlier.get(fact.repeats, [])
        if fact.id:
            self._earlier[fact.id] = found
        guarded = [memory for memory in found if memory.safety]
        graded = bool(found) and not fact.optional
        if graded:
            given = fact.tier if any(memory.tier == fact.tier for memory in found) else found[0].tier
            self._report.tiers.setdefault(fact.tier, Counter())[given] += 1
        # Each measure: whether this fact counts towards it, and whether it happened.
        table = {
            "found": (not fact.optional, found),
            "safety_kept": (fact.safety, guarded and not (still_true and _retired(guarded))),
            "false_safety": (not fact.safety and found, guarded),
            "tiered": (graded, any(memory.tier == fact.tier for memory in found)),
            "dated": (graded and fact.event_date, any(m.event_date == fact.event_date for m in found)),
            "retired": (graded and still_true, _retired(found)),
            "updates": (fact.replaces, old and _retired(old) and _ids(found) - _ids(old)),
            "repeats": (fact.repeats, _ids(found) & _ids(twin)),
        }
        return [(name, bool(happened)) for name, (counts, happened) in table.items() if counts]

    def _count(self, name: str, happened: bool, turn: Turn, stored: Sequence[Memory]) -> None:
        share = self._report.measures[name]
        share.of += 1
        share.count += happened
        if happened != MEASURES[name].more_is_better:
            texts = [f"{memory.fact} ({memory.tier})" for memory in stored]
            self._report.misses.append(
                Miss(measure=name, conversation=self._conversation.id, said=turn.content, stored=texts)
            )
