"""Which memories answer a query, and in what order."""

from datetime import UTC, datetime, time
from functools import partial

import numpy as np

from ebbing.schemas import Fact, Memory, Part, Policy, Query, Result, time_zone

from ..english.question import ENGLISH, Language, Question, read_question
from ..english.subjects import is_passing, whose
from ..english.terms import is_literal
from ..lifecycle.transitions import said_at
from .filters import BOUNDARIES, failed_filter, filter_tests
from .freshness import CONTENDERS, overtakings
from .relevance import Match, match
from .working_set import OUTDATES, Floats, Mask, Vectors, WorkingSet

_DAY = 86_400
_RETENTION_FLOOR = 0.85
_SOMEONE_ELSES = 0.3
_PASSING = 0.7
_WAS_AN_ANSWER, _INHERITED = 0.35, 0.9
_MOST_NEWER = 2


def embedded_text(fact: Fact) -> str:
    return fact.fact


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
        language: Language,
    ) -> None:
        self.memories, self.query, self._columns = memories, query, memories.columns
        self._moment = (query.at or now).timestamp()
        self.valid, self._tests = self._valid(), list(filter_tests(query.filters))
        self._stated = self._stated_before(query.at) if query.at else self._columns.stated
        idle_days = self._days_since(self._stated if query.at else self._columns.accessed)
        self.retention = np.exp(-self._columns.decay_lambda * idle_days)
        self.overtakers: set[int] = set()
        self._contenders: list[int] = []
        moment = query.at or now
        question = read_question(
            query.q,
            moment.astimezone(time_zone(query.timezone)) if query.timezone else moment,
            language.english,
        )
        self.asked, self._question = vector is not None and not question.wants_everything, question
        if vector is None or not self.asked:
            nothing = np.zeros(len(memories))
            self._match = Match(nothing, nothing, nothing, self.valid)
            self._score = self._columns.importance * self.retention
            self.candidates = self.filtered(self.valid.copy())
            return
        searched = self._find_matches(vector, language)
        if policy != "balanced":
            self._match = self._match._replace(relevance=self._match.similarity)
        self._score = self._scored(policy)
        self.candidates = self.filtered(searched & self._match.relevant)
        if policy == "balanced" and language.english:
            self._reorder_the_best(question)

    def _find_matches(self, vector: Vectors, language: Language) -> Mask:
        """Returns the rows that were searched: the valid ones, and the former values that are asked for."""
        matching = partial(
            match, self.memories, self._question, self.memories.cosines(vector), language=language
        )
        replaced = self._columns.superseded > 0
        if not np.count_nonzero(replaced):
            self._match = matching(self.valid)
            return self.valid
        replaced &= (self._columns.created <= self._moment) & ~self.valid
        searched = self.valid | (replaced & self._meant(self._question))
        self._match = matching(searched)
        if (replaced := replaced & (self._match.similarity >= _WAS_AN_ANSWER)).any():
            self._pass_on(replaced, matching(self.valid | replaced).relevance)
        return searched

    def _valid(self) -> Mask:
        begun = self._columns.created <= self._moment if self.query.at else self._columns.active > 0
        return begun & (self._moment < self._columns.ends)

    def _meant(self, question: Question) -> Mask | bool:
        """Which superseded values a question about the past may mean."""
        if question.period and not (question.wants_former_values or question.wants_the_latest):
            return self._columns.ends > datetime.combine(question.period[0], time(), UTC).timestamp()
        return question.wants_former_values

    def _pass_on(self, replaced: Mask, former: Floats) -> None:
        """What replaced an answer is the answer now, in whatever words: "moved to York" for "lives in Ely"."""
        [rows], (_, _, relevance, relevant) = replaced.nonzero(), self._match
        for row in sorted(rows.tolist(), key=lambda row: -former.item(row))[:CONTENDERS]:
            for newer in self.newer_than(row)[:1]:
                relevance[newer], relevant[newer] = max(relevance[newer], _INHERITED * former[row]), True

    def _stated_before(self, at: datetime) -> Floats:
        stated = self._columns.stated.copy()
        for row in np.flatnonzero(self.valid & (stated > self._moment)).tolist():
            stated[row] = said_at(self.memories.memories[row], at).timestamp()
        return stated

    def _days_since(self, moments: Floats) -> Floats:
        return np.maximum(self._moment - moments, 0) / _DAY

    def _scored(self, policy: Policy) -> Floats:
        relevance = self._match.relevance
        if policy == "balanced":
            return relevance * (_RETENTION_FLOOR + (1 - _RETENTION_FLOOR) * self.retention)
        if policy == "product":
            return relevance * self.retention
        strength = 10 * np.maximum(self._columns.importance, 0.1)
        recency: Floats = np.exp(-self._days_since(self._columns.created) / strength)
        return 0.7 * relevance + 0.3 * recency

    def filtered(self, mask: Mask) -> Mask:
        memories = self.memories.memories
        for _, test in self._tests:
            mask[[row for row in np.flatnonzero(mask).tolist() if not test(memories[row])]] = False
        return mask

    def _reorder_the_best(self, question: Question) -> None:
        """They trade scores, so none drops behind the rest."""
        rows, memories = self.best(self.candidates, CONTENDERS), self.memories.memories
        apt = sorted(rows, key=lambda row: -self._score.item(row) * _aptness(memories[row], question))
        self._contenders = apt
        if apt != rows:
            self._score[apt] = self._score[rows]
        if question.wants_the_latest:
            self._let_the_fresher_lead(apt, question)

    def _let_the_fresher_lead(self, best: list[int], question: Question) -> None:
        """The newer takes the older's score, and wins the tie."""
        before = {row: self._score[row] for row in best}
        for newer, older in overtakings(self.memories, best, question, self._match.similarity, self._stated):
            self._score[newer] = max(self._score[newer], before[older])
            self.overtakers.add(newer)

    def _order(self, row: int) -> tuple[float, float, str, str, datetime]:
        memory = self.memories.memories[row]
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

    def result(self, row: int, matched: bool, part: Part = "match") -> Result:
        scores = {
            "similarity": min(self._match.similarity.item(row), 1.0),
            "keyword_score": self._match.keyword.item(row),
            "relevance": min(self._match.relevance.item(row), 1.0),
            "decay_score": self.retention.item(row),
            "score": min(self._score.item(row), 1.0),
            "matched": matched and self.asked,
            "part": part,
        }
        memory = self.memories.memories[row]
        if memory.other_metadata and self.query.filters.metadata:  # the others are across the boundary
            views = (
                memory.changed(metadata=given, other_metadata=())
                for given in (memory.metadata, *memory.other_metadata)
            )
            memory = next(
                (view for view in views if not failed_filter(view, self.query.filters)),
                memory.changed(other_metadata=()),
            )
        return Result.of(memory, scores)

    def top(self) -> list[int]:
        if self._contenders and self.query.top_n <= CONTENDERS:
            return sorted(self._contenders, key=self._order)[: self.query.top_n]
        return self.best(self.candidates, self.query.top_n)

    def within_bounds(self, row: int) -> bool:
        memory = self.memories.memories[row]
        return all(test(memory) for name, test in self._tests if name in BOUNDARIES)

    def newer_than(self, row: int) -> list[int]:
        """The held memories that replaced this one, or may have, newest first."""
        memories, own = self.memories, self.memories.memories[row]
        if not (own.superseded_by or memories.count(OUTDATES + own.id)):
            return []
        found, waiting = set[int](), [row]
        while waiting:
            memory = memories.memories[waiting.pop()]
            rows = (
                memories.having(OUTDATES + memory.id).tolist() if memories.count(OUTDATES + memory.id) else []
            )
            if memory.superseded_by and (successor := memories.row(memory.superseded_by)) is not None:
                rows.append(successor)
            # Only a replacement is followed further: doubt upon doubt would draw in half the memories.
            waiting += [other for other in rows if other not in found and not self.valid[other]]
            found.update(rows)
        held = (other for other in found if self.valid[other] and self._stated[other] >= self._stated[row])
        return sorted(
            (other for other in held if other != row and self.within_bounds(other)), key=self.newest_first
        )[:_MOST_NEWER]

    def newest_first(self, row: int) -> tuple[float, str]:
        return -self._stated.item(row), self.memories.memories[row].fact

    def search(self) -> list[Result]:
        rows, question = self.top(), self._question
        if (
            question.wants_the_latest
            and question.asks_of_oneself
            and not any(term.isascii() and is_literal(term) for term in question.terms)
        ):
            newer = {row: [n for n in self.newer_than(row) if self.passes(n)] for row in rows}
            rows = list(dict.fromkeys(other for row in rows for other in (*newer[row], row)))[
                : self.query.top_n
            ]
        return [self.result(row, True) for row in rows]

    def passes(self, row: int) -> bool:
        return all(test(self.memories.memories[row]) for _, test in self._tests)


def rank(
    working_set: WorkingSet,
    query: Query,
    vector: Vectors | None,
    now: datetime,
    policy: Policy,
    language: Language = ENGLISH,
) -> list[Result]:
    """The `top_n` that match."""
    return Ranking(working_set, query, vector, now, policy, language).search() if working_set else []
