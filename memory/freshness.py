"""Among the best results, the fresher of two on the same matter leads."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from ebbing.schemas import Memory

from .question import Question
from .terms import content_words, is_literal, terms
from .working_set import Floats, WorkingSet

# Only this many trade places, so freshness never costs a memory its place in a default answer.
CONTENDERS = 5
_LEAST_GAP_SECONDS = 3_600
_MARGIN_PER_LIKENESS = 1.2
_WIDEST_MARGIN = 0.2
_OWNED_SUBJECT = re.compile(r"(?:my|our|(?:the )?user['’]s) (\w+)", re.IGNORECASE)


def _same_frame(older: Memory, newer: Memory, question: Question) -> bool:
    """Both hold the whole of a query of several terms, or open with one activity: "I'm reading …"."""
    old, new = (set(terms(memory.fact)).intersection(question.terms) for memory in (older, newer))
    if not old <= new:
        return False
    opening = content_words(older.fact)[:1]
    ongoing = opening == content_words(newer.fact)[:1] and "".join(opening).endswith("ing")
    return ongoing or len(old) == len(question.terms) > 1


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
    shared = memories.likeness(old, new) - similarity[old] * similarity[new]
    margin = min(_MARGIN_PER_LIKENESS * shared, _WIDEST_MARGIN)
    return bool(similarity[old] - similarity[new] <= margin)


def overtakings(
    memories: WorkingSet, best: Sequence[int], question: Question, similarity: Floats, stated: Floats
) -> Iterator[tuple[int, int]]:
    """(newer, older) rows, where the newer is behind in `best` and should lead."""
    literals = [memories.having(term) for term in question.terms if is_literal(term) and memories.count(term)]
    for old, new in combinations(best, 2):
        older, newer = memories.memories[old], memories.memories[new]
        if (
            stated[new] - stated[old] >= _LEAST_GAP_SECONDS
            and older.tier != "immutable"
            and older.speaker == newer.speaker
            and not any(old in rows and new not in rows for rows in literals)
            and (_nearly_as_good(memories, old, new, similarity) or _same_frame(older, newer, question))
            and not _other_subject(older, newer, question)
        ):
            yield new, old
