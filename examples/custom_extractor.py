"""Remembers lines such as "seat: aisle". A new value of a label replaces the old one.

PYTHONPATH=examples EBBING_EXTRACTOR=custom_extractor:Labels ebbing serve
"""

from ebbing import Extractor, Fact, Relation


def label(fact):
    return fact.fact.partition(":")[0].casefold()


class Labels(Extractor):
    name = "labels"

    async def extract(self, turns, context, known):
        lines = ([line for line in turn.content.splitlines() if ": " in line] for turn in turns)
        return [[Fact(fact=line, quote=line) for line in own] for own in lines]

    async def judge(self, pairs):
        return [Relation.UPDATE if label(old) == label(new) else Relation.DISTINCT for old, new in pairs]
