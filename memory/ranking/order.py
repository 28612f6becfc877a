"""Which memories answer a query, and in what order."""

from datetime import datetime

import numpy as np

from ebbing.schemas import Fact, Memory, Policy, Query, Result

from ..english.question import Question, read_question
from ..english.subjects import is_passing, whose
from .filters import filter_tests
from .freshness import CONTENDERS, overtakings
from .relevance import Match, match
from .working_set import Floats, Mask, Vectors, WorkingSet

_DAY = 86_400
_RETENTION_FLOOR = 0.85
_SOMEONE_ELSES = 0.3
_PASSING = 0.7


def embedded_text(fact: Fact) -> str:
    return fact.fact


def _last_stated(memory: Memory, moment: datetime) -> float:
    statements = (entry.at for entry in memory.history if entry.kind == "stated" and entry.at <= moment)
    return max((memory.created_at, *statements)).timestamp()


def _aptness(memory: Memory, question: Question) -> float:
    if question.people is not None and (person := whose(memory)) and person not in question.people:
        return _SOMEONE_ELSES
    return _PASSING if question.wants_what_holds and is_passing(memory) else 1


class Ranking:
    """One query's scores, by row, over a working set that is not empty."""

    def __init__(
        self,
        memories: WorkingSet,
        query: Query,
        vector: Vectors | None,
        now: datetime,
        policy: Policy,
        multilingual: bool,
    ) -> None:
        self._memories, self._query, self._columns = memories, query, memories.columns
        self._moment = (query.at or now).timestamp()
        self._asked = False
        self.valid = self._valid()
        self._stated = self._stated_before(query.at) if query.at else self._columns.stated
        idle_days = self._days_since(self._stated if query.at else self._columns.accessed)
        self._retention = np.exp(-self._columns.decay_lambda * idle_days)
        self.overtakers: set[int] = set()
        self._contenders: list[int] = []
        question = read_question(query.q, query.at or now)
        if vector is None or question.wants_everything:
            nothing = np.zeros(len(memories))
            self._match = Match(nothing, nothing, nothing, self.valid)
            self._score = self._columns.importance * self._retention
            self.candidates = self._filtered(self.valid.copy())
            return
        self._asked = True
        self._match = match(memories, question, vector, self.valid, multilingual)
        if policy != "balanced":
            self._match = self._match._replace(relevance=self._match.similarity)
        self._score = self._scored(policy)
        self.candidates = self._filtered(self.valid & self._match.relevant)
        if policy == "balanced":
            self._reorder_the_best(question)

    def _valid(self) -> Mask:
        begun = self._columns.created <= self._moment if self._query.at else self._columns.active > 0
        return begun & (self._moment < self._columns.ends)

    def _stated_before(self, at: datetime) -> Floats:
        stated = self._columns.stated.copy()
        for row in np.flatnonzero(self.valid & (stated > self._moment)).tolist():
            stated[row] = _last_stated(self._memories.memories[row], at)
        return stated

    def _days_since(self, moments: Floats) -> Floats:
        return np.maximum(self._moment - moments, 0) / _DAY

    def _scored(self, policy: Policy) -> Floats:
        relevance = self._match.relevance
        if policy == "balanced":
            return relevance * (_RETENTION_FLOOR + (1 - _RETENTION_FLOOR) * self._retention)
        if policy == "product":
            return relevance * self._retention
        strength = 10 * np.maximum(self._columns.importance, 0.1)
        recency: Floats = np.exp(-self._days_since(self._columns.created) / strength)
        return 0.7 * relevance + 0.3 * recency

    def _filtered(self, mask: Mask) -> Mask:
        memories = self._memories.memories
        for _, test in filter_tests(self._query.filters):
            mask[[row for row in np.flatnonzero(mask).tolist() if not test(memories[row])]] = False
        return mask

    def _reorder_the_best(self, question: Question) -> None:
        """They trade scores, so none drops behind the rest."""
        rows, memories = self.best(self.candidates, CONTENDERS), self._memories.memories
        apt = sorted(rows, key=lambda row: -self._score.item(row) * _aptness(memories[row], question))
        self._contenders = apt
        if apt != rows:
            self._score[apt] = self._score[rows]
        if question.wants_the_latest:
            self._let_the_fresher_lead(apt, question)

    def _let_the_fresher_lead(self, best: list[int], question: Question) -> None:
        """The newer takes the older's score, and wins the tie."""
        before = {row: self._score[row] for row in best}
        for newer, older in overtakings(self._memories, best, question, self._match.similarity, self._stated):
            self._score[newer] = max(self._score[newer], before[older])
            self.overtakers.add(newer)

    def _order(self, row: int) -> tuple[float, float, str, str, datetime]:
        memory = self._memories.memories[row]
        return (
            -self._score.item(row),
            -self._stated.item(row),
            memory.fact,
            memory.speaker or "",
            memory.created_at,
        )

    def best(self, among: Mask, count: int) -> list[int]:
        [rows] = among.nonzero()
        if len(rows) > count:
            scores = self._score[rows]
            rows = rows[scores >= np.partition(scores, -count)[-count]]
        return sorted(rows.tolist(), key=self._order)[:count]

    def result(self, row: int, matched: bool) -> Result:
        scores = {
            "similarity": min(self._match.similarity.item(row), 1.0),
            "keyword_score": self._match.keyword.item(row),
            "relevance": min(self._match.relevance.item(row), 1.0),
            "decay_score": self._retention.item(row),
            "score": min(self._score.item(row), 1.0),
            "matched": matched and self._asked,
        }
        return Result.model_validate(vars(self._memories.memories[row]) | scores)

    def _top(self) -> list[int]:
        if self._contenders and self._query.top_n <= CONTENDERS:
            return sorted(self._contenders, key=self._order)[: self._query.top_n]
        return self.best(self.candidates, self._query.top_n)

    def results(self) -> list[Result]:
        top = self._top()
        if self._query.view == "search" or not (leads := self.valid & (self._columns.leads > 0)).any():
            return [self.result(row, True) for row in top]
        leading = self.best(leads, len(leads))
        leading.sort(key=lambda row: not self._memories.memories[row].safety)
        rest = self.best(self.candidates & ~leads, self._query.top_n)
        return [self.result(row, row in top) for row in leading] + [self.result(row, True) for row in rest]


def rank(
    working_set: WorkingSet,
    query: Query,
    vector: Vectors | None,
    now: datetime,
    policy: Policy,
    multilingual: bool = False,
) -> list[Result]:
    """The `top_n` that match. In a context, safety facts and pinned ones come first and take no place."""
    return Ranking(working_set, query, vector, now, policy, multilingual).results() if working_set else []
