"""How two statements stand to each other."""

import re

from ebbing.schemas import Fact

from .relation import Relation


def attribute_of(fact: Fact) -> str | None:
    return None


def relate(older: Fact, newer: Fact, cosine: float) -> Relation:
    a, b = ((f.speaker, f.event_date, re.findall(r"\w+", f.fact.casefold())) for f in (older, newer))
    return Relation.SAME if a == b else Relation.DISTINCT
