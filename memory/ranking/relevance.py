"""How well each memory matches a query, before forgetting. Only valid memories have a say."""

from datetime import date
from typing import NamedTuple

import numpy as np

from ..english.question import Question
from ..english.terms import is_literal, is_unspaced, terms
from .working_set import ENTITY, SPEAKER, Floats, Mask, Rows, Vectors, WorkingSet

FLOOR = 0.24
_COVERAGE_CREDIT = 0.3
_MAX_TERMS = 32

_RARITY_POWER = 1.5
_KEYWORD_SHARE = 0.45
# In a small store every word is rare, and says little. Keywords get their full share from this score up.
_TELLING_SCORE = 8.0
# What a term is worth to a memory that was said this many turns after it. The highest comes last.
_NEARBY = ((-2, 0.4), (2, 0.4), (-1, 0.4), (1, 0.6), (0, 0.8))
_TURN_SHARE = 0.5
_MOST_POOLED = 4
# A turn may as well be a list of unrelated facts, and they must not sink each other.
_LEAST_OF_OWN = 0.9
_CONVERSATION_SHARE = 0.35
_NAMES_SOMETHING = 1.12
# Only so many memories are read, which keeps the cost the same at any size.
_SHORTLIST = 30
_OTHER_SPEAKER = 0.6
_OTHER_PERIOD = 0.5
_TOLD_WITHIN_DAYS = 7
_EPOCH = date(1970, 1, 1).toordinal()


class Match(NamedTuple):
    similarity: Floats
    keyword: Floats
    relevance: Floats
    relevant: Mask


def _named(memories: WorkingSet, name: tuple[str, ...]) -> list[Rows]:
    """The memories with the whole name, or with one word of it as an entity."""
    whole = memories.having(name[0])
    for term in name[1:]:
        whole = np.intersect1d(whole, memories.having(term))
    return [whole, *(memories.having(ENTITY + term) for term in name)]


def _also_meant(memories: WorkingSet, term: str, valid: Mask) -> list[Rows]:
    """A role stands for each of its names, but a name only for a role that is its alone."""
    meant: list[Rows] = []
    for role, name in sorted(memories.links(term, valid))[:_MAX_TERMS]:
        if role == term:
            meant += _named(memories, name)
        elif term in name and all(term in k.name for k in memories.links(role, valid) if k.role == role):
            meant.append(memories.having(role))
    return meant


class _Term(NamedTuple):
    rows: Rows
    decisive: bool
    """A code, a name or a foreign word: a memory that has it is relevant, whatever the cosine."""


def _look_up(memories: WorkingSet, term: str, valid: Mask) -> _Term:
    rows, others = memories.having(term), _also_meant(memories, term, valid)
    named = bool(others) or bool(
        memories.count(ENTITY + term) and valid[memories.having(ENTITY + term)].any()
    )
    if memories.count(SPEAKER + term):
        others.append(memories.having(SPEAKER + term))
    if others:
        rows = np.flatnonzero(np.bincount(np.concatenate([rows, *others])))
    return _Term(rows[valid[rows]], named or is_literal(term))


def _rarest_terms(memories: WorkingSet, question: Question, valid: Mask) -> list[_Term]:
    known = (term for term in question.terms if memories.count(term) or memories.count(SPEAKER + term))
    found = (_look_up(memories, term, valid) for term in known)
    return sorted((term for term in found if len(term.rows)), key=lambda term: len(term.rows))[:_MAX_TERMS]


def _bm25(memories: WorkingSet, found: list[_Term], total: int) -> Floats:
    """Memories are short, so a term counts once. It counts for less in the turns around its own."""
    slot, _, slots = memories.layout
    counts = np.array([len(term.rows) for term in found])
    rows = np.concatenate([term.rows for term in found])
    weights = np.repeat(np.log((total + 1) / (counts + 0.5)) ** _RARITY_POWER, counts)
    places = np.repeat(np.arange(len(found)) * slots, counts) + slot[rows]
    spread = np.zeros(len(found) * slots)
    for offset, share in _NEARBY:
        spread[places + offset] = share * weights
    nearby: Floats = spread.reshape(len(found), slots).sum(axis=0)[slot]
    return nearby + (1 - _NEARBY[-1][1]) * np.bincount(rows, weights, len(slot))


def _with_turn(memories: WorkingSet, cosines: Floats, valid: Mask) -> Floats:
    """A turn spreads one matter over its sentences. Summed, unlike vectors grow by the root of their number."""
    slot = memories.layout.slot
    counts = np.maximum(np.bincount(slot, valid), 1)
    turn = np.bincount(slot, cosines) / counts * np.sqrt(np.minimum(counts, _MOST_POOLED))
    pooled: Floats = np.maximum(cosines + _TURN_SHARE * (turn[slot] - cosines), _LEAST_OF_OWN * cosines)
    return pooled * valid


def _with_conversation(memories: WorkingSet, relevance: Floats) -> Floats:
    conversation = memories.layout.conversation
    best = np.zeros(len(relevance))
    np.maximum.at(best, conversation, relevance)
    return relevance + _CONVERSATION_SHARE * (best[conversation] - relevance)


def _favour_speakers(memories: WorkingSet, question: Question, valid: Mask, relevance: Floats) -> None:
    spoken = [memories.having(SPEAKER + term) for term in question.terms if memories.count(SPEAKER + term)]
    if spoken and valid[rows := np.concatenate(spoken)].any():
        factor = 1 - (1 - _OTHER_SPEAKER) * memories.columns.has_speaker
        factor[rows] = 1
        relevance *= factor


def _favour_period(memories: WorkingSet, period: tuple[date, date], valid: Mask, relevance: Floats) -> None:
    """People tell of a thing in the days after it, often without a date."""
    start, end = (day.toordinal() for day in period)
    event, said = memories.columns.event, memories.columns.created / 86_400 + _EPOCH
    within = ((start <= event) & (event < end)) | ((start <= said) & (said < end + _TOLD_WITHIN_DAYS))
    if (within & valid).any():
        relevance *= np.where(within, 1, _OTHER_PERIOD)


def _speaks(memories: WorkingSet, name: str, valid: Mask) -> bool:
    keys = (SPEAKER + term for term in terms(name))
    return any(memories.count(key) and valid[memories.having(key)].any() for key in keys)


def _favour_names(memories: WorkingSet, valid: Mask, relevance: Floats) -> None:
    """A name sets a fact apart from chatter, unless it only addresses one of the speakers."""
    least = np.partition(relevance, -_SHORTLIST - 1)[-_SHORTLIST - 1] if len(relevance) > _SHORTLIST else 0
    names = {row: memories.memories[row].entities for row in np.flatnonzero(relevance > least).tolist()}
    others = {name for name in set().union(*names.values()) if not _speaks(memories, name, valid)}
    relevance[[row for row in names if not others.isdisjoint(names[row])]] *= _NAMES_SOMETHING


def match(
    memories: WorkingSet, question: Question, vector: Vectors, valid: Mask, multilingual: bool
) -> Match:
    similarity = memories.cosines(vector)
    relevance = _with_turn(memories, np.maximum(similarity, 0) * valid, valid)
    keyword, evidence = np.zeros(len(valid)), similarity.copy()
    if not multilingual and question.terms and all(map(is_unspaced, question.terms)):
        # To an English embedder, any two texts in such a script are alike.
        evidence[:] = 0
    if found := _rarest_terms(memories, question, valid):
        for term in found:
            evidence[term.rows] += np.inf if term.decisive else _COVERAGE_CREDIT / len(question.terms)
        keyword = _bm25(memories, found, int(np.count_nonzero(valid))) * valid
        best = keyword.max()
        keyword /= best
        telling = 1 if any(term.decisive for term in found) else min(best / _TELLING_SCORE, 1)
        relevance += _KEYWORD_SHARE * telling * (keyword * max(relevance.max(), FLOOR) - relevance)
    relevance = _with_conversation(memories, relevance) * valid
    _favour_speakers(memories, question, valid, relevance)
    if question.period:
        _favour_period(memories, question.period, valid, relevance)
    _favour_names(memories, valid, relevance)
    return Match(similarity, keyword, relevance, evidence >= FLOOR)
