"""Which facts are kept when a turn states too many."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from ebbing.schemas import Fact, Finding

from ..profile import Profile

MAX_TURN_FACTS = 100


def by_precedence(facts: Sequence[Fact], profile: Profile) -> list[int]:
    """Their places: safety facts and requests to forget, then the most important. Of equals, the later leads.

    The first two kinds alternate, so that a flood of one cannot push out the other.
    """
    safety, requests, others = list[int](), list[int](), list[int]()
    for place in reversed(range(len(facts))):
        fact = facts[place]
        if isinstance(fact, Finding) and fact.forget:
            requests.append(place)
        else:
            rule = profile.categories.get(fact.category)
            (safety if rule and rule.safety else others).append(place)
    first = [place for place in chain(*zip_longest(safety, requests)) if place is not None]
    return first + sorted(others, key=lambda place: -facts[place].importance)
