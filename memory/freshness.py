"""Among the best results, the fresher of two on the same matter leads."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from ebbing.schemas import Memory

from .question import Question
from .terms import content_words, is_literal, terms
from .working_set import Floats, WorkingSet

# Only this many trade places, so freshness never costs a memory its place in a default answer.
CONTENDERS = 5
_LEAST_GAP_SECONDS = 3_600
_LEAST_LIKENESS = 0.25
_RELEVANCE_MARGIN = 0.16


def _same_frame(older: Memory, newer: Memory, shared: set[str]) -> bool:
    """Both open with one activity ("I'm reading …") or one phrase of the query ("My favourite film …")."""
    old, new = content_words(older.fact)[:2], content_words(newer.fact)[:2]
    if not old or old[:1] != new[:1]:
        return False
    return old[0].endswith("ing") or (old == new and shared.issuperset(terms(" ".join(old))))


def overtakings(
    memories: WorkingSet, best: Sequence[int], question: Question, relevance: Floats, stated: Floats
) -> Iterator[tuple[int, int]]:
    """(newer, older) rows, where the newer is behind in `best` and should lead."""
    pairs = [
        (old, new) for old, new in combinations(best, 2) if stated[new] - stated[old] >= _LEAST_GAP_SECONDS
    ]
    rows = {row for pair in pairs for row in pair}
    held = {row: set(terms(memories.memories[row].fact)).intersection(question.terms) for row in rows}
    for old, new in pairs:
        older, newer, lacking = memories.memories[old], memories.memories[new], held[old] - held[new]
        if older.tier == "immutable" or older.speaker != newer.speaker or any(map(is_literal, lacking)):
            continue
        close = relevance[old] - relevance[new] <= _RELEVANCE_MARGIN
        if (close and memories.likeness(old, new) >= _LEAST_LIKENESS) or (
            not lacking and _same_frame(older, newer, held[new])
        ):
            yield new, old
