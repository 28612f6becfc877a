"""The memories that an extractor is shown beside new turns, so that it can tell what is new."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from ebbing.schemas import Memory

from ..english.terms import terms
from .working_set import Vectors, WorkingSet

_SHARED_WORD = 0.3
# A move or a resignation is often told with no word, and little meaning, in common with what it ends.
_HAS_TOPIC = 0.2
_RECENT = 0.15
_RECENT_SECONDS = 6 * 3_600
_MOST = 200


def related_to(memories: WorkingSet, texts: Sequence[str], vectors: Vectors, now: datetime) -> list[Memory]:
    """Those held now, likeliest first. There is no floor: the extractor takes as many as it has room for."""
    if not memories or not texts:
        return []
    columns = memories.columns
    scores = np.max([memories.cosines(vector) for vector in vectors], axis=0)
    for term in {term for text in texts for term in terms(text)}:
        if count := memories.count(term):
            scores[memories.having(term)] += _SHARED_WORD / count**0.5
    scores += _HAS_TOPIC * columns.has_topic + _RECENT * (
        columns.stated > columns.stated.max() - _RECENT_SECONDS
    )
    [held] = ((columns.active > 0) & (now.timestamp() < columns.ends)).nonzero()
    return [memories.memories[row] for row in held[np.argsort(-scores[held], kind="stable")][:_MOST].tolist()]
