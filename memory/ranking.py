"""Which memories answer a query, and in what order."""

from datetime import datetime

import numpy as np

from ebbing.schemas import Fact, Policy, Query, Result

from .context import assemble
from .filters import filter_tests
from .terms import terms
from .working_set import Vectors, WorkingSet


def embedded_text(fact: Fact) -> str:
    return fact.fact


def rank(
    working_set: WorkingSet, query: Query, vector: Vectors | None, now: datetime, policy: Policy
) -> list[Result]:
    if not working_set:
        return []
    c, memories = working_set.columns, working_set.memories
    moment = (query.at or now).timestamp()
    valid = (c.created <= moment if query.at else c.active > 0) & (moment < c.ends)
    since = np.where(c.stated <= moment, c.stated, c.created) if query.at else c.accessed
    decay = np.exp(-c.decay_lambda * np.maximum(moment - since, 0) / 86400)
    cosine, keyword = np.zeros((2, len(memories)))
    allowed = valid.copy()
    for _, test in filter_tests(query.filters):
        allowed &= np.array([test(memory) for memory in memories])
    relevance, score = cosine, c.importance * decay
    if vector is not None:
        cosine = working_set.cosines(vector)
        for term in sorted(set(terms(query.q[:2000]))):
            rows = working_set.having(term)
            keyword[rows] += np.log(1 + valid.sum() / (valid[rows].sum() + 0.5))
        keyword /= keyword.max() or 1
        allowed &= (cosine > 0.2) | (keyword > 0)
        relevance = 0.7 * cosine + 0.3 * keyword if policy == "balanced" else cosine
        score = relevance * (0.8 + 0.2 * decay if policy == "balanced" else decay)
        if policy == "blend":
            age = np.maximum(moment - c.created, 0) / 86400
            score = 0.7 * cosine + 0.3 * np.exp(-age / (10 * np.maximum(c.importance, 0.1)))
    top = sorted(np.flatnonzero(allowed), key=lambda r: (-score[r], -c.stated[r], memories[r].fact))
    top = top[: query.top_n]
    leading = list(np.flatnonzero(valid & (c.leads > 0))) if query.view != "search" else []
    leading.sort(key=lambda r: (not memories[r].safety, memories[r].fact))
    return [
        Result(
            **vars(memories[row]),
            similarity=cosine[row],
            keyword_score=keyword[row],
            relevance=relevance[row],
            decay_score=decay[row],
            score=score[row],
            matched=vector is not None and row in top,
        )
        for row in dict.fromkeys(leading + top)
    ]


def explain(
    working_set: WorkingSet, query: Query, vector: Vectors | None, now: datetime, policy: Policy
) -> tuple[str, Result | None]:
    _, fitted = assemble(rank(working_set, query, vector, now, policy), query.max_tokens)
    result = next((result for result in fitted if result.id == query.memory_id), None)
    return "Returned." if result else "Not returned.", result
