"""Among the best results, the fresher of two on the same matter leads."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from ebbing.schemas import Memory

from ..english.question import Question
from ..english.subjects import is_passing, tells_of_change, whose
from ..english.terms import content_words, is_literal, terms
from .relevance import FLOOR
from .working_set import Floats, WorkingSet

# Only this many trade places, so freshness never costs a memory its place in a default answer.
CONTENDERS = 5
_LEAST_GAP_SECONDS = 3_600
# Margins are shares of the older cosine: among weak matches, a fixed one would let anything pass.
_MARGIN_PER_LIKENESS = 2.0
_WIDEST_MARGIN = 0.375
_LIKENESS_OF_A_CHANGE = 0.1
_OWNED_SUBJECT = re.compile(r"(?:my|our|(?:the )?user['’]s) (\w+)", re.IGNORECASE)


def _asked(memory: Memory, question: Question) -> set[str]:
    return set(terms(memory.fact)).intersection(question.terms)


def _holding_every_term(memories: WorkingSet, best: Sequence[int], question: Question) -> set[int]:
    if len(question.terms) < 2 or not all(map(memories.count, question.terms)):
        return set()
    rarest = memories.having(min(question.terms, key=memories.count)).tolist()
    rows = set(best).intersection(rarest)
    return {
        row
        for row in rows
        if len(rows) > 1 and len(_asked(memories.memories[row], question)) == len(question.terms)
    }


def _same_activity(older: Memory, newer: Memory, question: Question) -> bool:
    """Both open with it: "I'm reading …"."""
    if "ing" not in older.fact or "ing" not in newer.fact:
        return False
    opening = content_words(older.fact)[:1]
    ongoing = "".join(opening).endswith("ing") and opening == content_words(newer.fact)[:1]
    return ongoing and _asked(older, question) <= _asked(newer, question)


def _other_subject(older: Memory, newer: Memory, question: Question) -> bool:
    """Where "my friend" lives is no news about where I live, though both have the query's word."""
    owned = _OWNED_SUBJECT.match(newer.fact)
    subject = owned[1] if owned else next(filter(newer.fact.startswith, newer.entities), None)
    if not subject:
        return False
    old = set(terms(older.fact))
    return old.isdisjoint(terms(subject)) and bool(old.intersection(question.terms, terms(newer.fact)))


def _nearly_as_good(memories: WorkingSet, old: int, new: int, similarity: Floats) -> bool:
    """The more that the two share beyond their likeness to the query, the further behind the newer may be."""
    ahead, behind = similarity.item(old), similarity.item(new)
    gap = (ahead - behind) / max(ahead, FLOOR)
    if gap > _WIDEST_MARGIN:
        return False
    lacking = gap / _MARGIN_PER_LIKENESS - (memories.likeness(old, new) - ahead * behind)
    return lacking <= 0 or (lacking <= _LIKENESS_OF_A_CHANGE and tells_of_change(memories.memories[new]))


def _may_replace(older: Memory, newer: Memory) -> bool:
    """A remark is no news of a lasting fact, nor an employer of a home, nor my aunt's drink of mine."""
    if (
        older.attribute
        and newer.attribute
        and older.attribute != newer.attribute
        and not tells_of_change(newer)
    ):
        return False
    person = whose(newer)
    aside = (person and person != whose(older)) or (older.tier == "long" and is_passing(newer))
    return not aside or is_passing(older)


def overtakings(
    memories: WorkingSet, best: Sequence[int], question: Question, similarity: Floats, stated: Floats
) -> Iterator[tuple[int, int]]:
    """(newer, older) rows, where the newer is behind in `best` and should lead."""
    literals = [memories.having(term) for term in question.terms if is_literal(term) and memories.count(term)]
    whole = _holding_every_term(memories, best, question)
    for old, new in combinations(best, 2):
        older, newer = memories.memories[old], memories.memories[new]
        if (
            stated.item(new) - stated.item(old) >= _LEAST_GAP_SECONDS
            and older.tier != "immutable"
            and newer.safety <= older.safety
            and older.speaker == newer.speaker
            and not any(old in rows and new not in rows for rows in literals)
            and (
                _nearly_as_good(memories, old, new, similarity)
                or {old, new} <= whole
                or _same_activity(older, newer, question)
            )
            and _may_replace(older, newer)
            and not _other_subject(older, newer, question)
        ):
            yield new, old
