"""How a newer statement stands to an older one: what code can settle, and its limits on a model's verdict."""

import re
from enum import StrEnum
from typing import Literal

from ebbing.schemas import Fact

from ..english.quotes import is_negative, words
from ..profile import INSTRUCTION

Reconciliation = Literal["rules", "bands"]
DUPLICATE_BAND = 0.985
REPLACE_BAND = 0.94
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_TOPICS = {"home": "home", "work": "employer", INSTRUCTION: INSTRUCTION}


class Relation(StrEnum):
    SAME = "same"
    UPDATE = "update"
    DISTINCT = "distinct"
    UNCLEAR = "unclear"
    """It may be an update. Both are kept, and the newer leads."""


def _speaker(fact: Fact) -> str:
    return (fact.speaker or "").casefold()


def attribute_of(fact: Fact) -> str | None:
    """Two homes or two employers may share no word and little meaning, so a vector search could miss the pair."""
    topic = "safety" if fact.safety else _TOPICS.get(fact.category)
    return topic and f"{_speaker(fact)}/i/{topic}"


def _spelling(fact: Fact) -> list[str]:
    """Signs stay, since they can be all that differs: C++ and C#, O+ and O-."""
    return fact.fact.casefold().replace("’", "'").rstrip(".!。 ").split()


def settled(older: Fact, newer: Fact, cosine: float, policy: Reconciliation) -> Relation | None:
    """None leaves the pair to a model."""
    if _speaker(older) != _speaker(newer) and older.role == newer.role:
        return Relation.DISTINCT
    if older.role == "user" and newer.role == "assistant":
        return Relation.DISTINCT
    if (_spelling(older), older.event_days, older.role) == (_spelling(newer), newer.event_days, newer.role):
        return Relation.SAME
    if policy == "rules" or older.safety or newer.safety or older.role != newer.role:
        return None
    if cosine >= DUPLICATE_BAND:
        return Relation.SAME
    return Relation.UPDATE if cosine >= REPLACE_BAND else Relation.DISTINCT


def _adds_something(older: Fact, newer: Fact) -> bool:
    numbers = set(_NUMBER.findall(newer.fact)) - set(_NUMBER.findall(older.fact))
    names = {word for name in newer.entities for word in words(name)} - set(words(older.fact))
    return bool(numbers or names) or newer.event_days not in (None, older.event_days)


def guarded(verdict: Relation, older: Fact, newer: Fact) -> Relation:
    """A merge drops the newer wording, so it must not hold a new number, name, day or negation."""
    if verdict is Relation.SAME and (older.role != newer.role or _adds_something(older, newer)):
        return Relation.DISTINCT
    if verdict is Relation.SAME and is_negative(older.fact) != is_negative(newer.fact):
        return Relation.UNCLEAR
    return verdict
