"""How well each memory matches a query, before forgetting. Only valid memories have a say."""

from datetime import date
from typing import NamedTuple

import numpy as np

from ..english.question import Language, Question
from ..english.terms import is_literal, is_unspaced, terms
from .working_set import ENTITY, LINK, SPEAKER, Floats, Mask, Rows, WorkingSet

FLOOR = 0.24
_PREFERENCE_FLOOR = 0.1
# For the best few answers to a question about oneself.
_LOW_FLOOR = 0.13
_NEAR_THE_BEST = 0.07
_CONSTRAINT = 1.4
_COVERAGE_CREDIT = 0.3
_MAX_TERMS = 32

_RARITY_POWER = 1.5
_KEYWORD_SHARE = 0.45
_FOREIGN_KEYWORDS = 0.1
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
    if not memories.count(LINK + term):
        return meant
    for role, name in sorted(memories.links(term, valid))[:_MAX_TERMS]:
        if role == term:
            meant += _named(memories, name)
        elif term in name and all(term in k.name for k in memories.links(role, valid) if k.role == role):
            meant.append(memories.having(role))
    return meant


class _Term(NamedTuple):
    rows: Rows
    decisive: bool
    """A code, a name or a word that the embedder cannot read: a memory that has it is relevant."""


def _look_up(memories: WorkingSet, term: str, valid: Mask, multilingual: bool) -> _Term:
    rows, others = memories.having(term), _also_meant(memories, term, valid)
    named = bool(others) or bool(
        memories.count(ENTITY + term) and valid[memories.having(ENTITY + term)].any()
    )
    if memories.count(SPEAKER + term):
        others.append(memories.having(SPEAKER + term))
    if others:
        rows = np.flatnonzero(np.bincount(np.concatenate([rows, *others])))
    return _Term(rows[valid[rows]], named or (is_literal(term) and (term.isascii() or not multilingual)))


def _rarest_terms(memories: WorkingSet, question: Question, valid: Mask, multilingual: bool) -> list[_Term]:
    known = (term for term in question.terms if memories.count(term) or memories.count(SPEAKER + term))
    found = (_look_up(memories, term, valid, multilingual) for term in known)
    return sorted((term for term in found if len(term.rows)), key=lambda term: len(term.rows))[:_MAX_TERMS]


def _bm25(memories: WorkingSet, found: list[_Term], total: int) -> Floats:
    """Memories are short, so a term counts once. It counts for less in the turns around its own."""
    slot, slots = memories.layout.slot, memories.layout.slots
    counts = np.array([len(term.rows) for term in found])
    rows = np.concatenate([term.rows for term in found])
    weights = (np.log((total + 1) / (counts + 0.5)) ** _RARITY_POWER).repeat(counts)
    in_turn = _NEARBY[-1][1]
    nearby: Floats
    if memories.layout.shares_conversations:
        places = np.arange(0, len(found) * slots, slots).repeat(counts) + slot[rows]
        spread = np.zeros(len(found) * slots)
        for offset, share in _NEARBY:
            spread[places + offset] = share * weights
        nearby = spread.reshape(len(found), slots).sum(axis=0)[slot]
    else:
        nearby = np.bincount(rows, in_turn * weights, len(slot)).astype(np.float64, copy=False)
    return nearby + (1 - in_turn) * np.bincount(rows, weights, len(slot))


def _with_turn(memories: WorkingSet, cosines: Floats, valid: Mask) -> Floats:
    """A turn spreads one matter over its sentences. Summed, unlike vectors grow by the root of their number."""
    if not memories.layout.shares_turns:
        return cosines
    slot = memories.layout.slot
    counts = np.maximum(np.bincount(slot, valid), 1)
    turn = np.bincount(slot, cosines) / counts * np.sqrt(np.minimum(counts, _MOST_POOLED))
    pooled: Floats = np.maximum(cosines + _TURN_SHARE * (turn[slot] - cosines), _LEAST_OF_OWN * cosines)
    return pooled * valid


def _with_conversation(memories: WorkingSet, relevance: Floats) -> Floats:
    if not memories.layout.shares_conversations:
        return relevance
    conversation = memories.layout.conversation
    best = np.zeros(len(relevance))
    np.maximum.at(best, conversation, relevance)
    return relevance + _CONVERSATION_SHARE * (best[conversation] - relevance)


def _favour_speakers(memories: WorkingSet, question: Question, valid: Mask, relevance: Floats) -> bool:
    """False if the question names none."""
    if not memories.has_speakers:
        return False
    spoken = [memories.having(SPEAKER + term) for term in question.terms if memories.count(SPEAKER + term)]
    if spoken and valid[rows := np.concatenate(spoken)].any():
        factor = 1 - (1 - _OTHER_SPEAKER) * memories.columns.has_speaker
        factor[rows] = 1
        relevance *= factor
        return True
    return False


def _favour_period(memories: WorkingSet, period: tuple[date, date], valid: Mask, relevance: Floats) -> None:
    """People tell of a thing in the days after it, often without a date."""
    start, end, columns = period[0].toordinal(), period[1].toordinal() + 1, memories.columns
    said = columns.created / 86_400 + _EPOCH
    within = (start <= columns.event_last) & (columns.event_first < end)
    within |= (start <= said) & (said < end + _TOLD_WITHIN_DAYS)
    if (within & valid).any():
        relevance *= np.where(within, 1, _OTHER_PERIOD)


def _speaks(memories: WorkingSet, name: str, valid: Mask) -> bool:
    keys = (SPEAKER + term for term in terms(name))
    return any(memories.count(key) and valid[memories.having(key)].any() for key in keys)


def _favour_names(memories: WorkingSet, valid: Mask, relevance: Floats) -> None:
    """A name sets a fact apart from chatter, unless it only addresses one of the speakers."""
    least = np.partition(relevance, -_SHORTLIST - 1)[-_SHORTLIST - 1] if len(relevance) > _SHORTLIST else 0
    [rows] = (relevance > least).nonzero()
    rows = rows[memories.columns.has_entities[rows] > 0]
    if memories.has_speakers:
        names = [memories.memories[row].entities for row in rows.tolist()]
        others = {name for name in set().union(*names) if not _speaks(memories, name, valid)}
        rows = rows[[not others.isdisjoint(own) for own in names]]
    relevance[rows] *= _NAMES_SOMETHING


def _floor(question: Question, evidence: Floats, valid: Mask) -> float:
    if not question.asks_of_oneself:
        return FLOOR
    return min(max(float(evidence.max(where=valid, initial=0)) - _NEAR_THE_BEST, _LOW_FLOOR), FLOOR)


def _events(memories: WorkingSet, period: tuple[date, date], found: Match) -> Match:
    """What is dated within the period, and what was told in it without a date."""
    start, end, columns = period[0].toordinal(), period[1].toordinal() + 1, memories.columns
    first, last, said = columns.event_first, columns.event_last, columns.created / 86_400 + _EPOCH
    dated = (start <= last) & (first < end) & (last - first <= 7 * (end - start))
    told = np.isnan(first) & (start <= said) & (said < end)
    relevance = (0.3 * dated + 0.3 * columns.is_event + 0.3 * np.clip(found.relevance, 0, 1) + 0.1) * (
        dated | told
    )
    return found._replace(
        relevance=relevance, relevant=dated | (told & ((columns.is_event > 0) | (columns.constrains == 0)))
    )


def match(
    memories: WorkingSet, question: Question, similarity: Floats, valid: Mask, language: Language
) -> Match:
    relevance = _with_turn(memories, np.maximum(similarity, 0) * valid, valid)
    keyword, evidence = np.zeros(len(valid)), similarity.copy()
    if not language.multilingual and question.terms and all(map(is_unspaced, question.terms)):
        # To an English embedder, any two texts in such a script are alike.
        evidence[:] = 0
    if found := _rarest_terms(memories, question, valid, language.multilingual):
        for term in found:
            evidence[term.rows] += np.inf if term.decisive else _COVERAGE_CREDIT / len(question.terms)
        keyword = _bm25(memories, found, int(np.count_nonzero(valid))) * valid
        best = keyword.max()
        keyword /= best
        telling = 1 if any(term.decisive for term in found) else min(best / _TELLING_SCORE, 1)
        if not language.english:  # its small words are not known, and would count as keywords
            telling = (
                1
                if any(is_literal(term) and term.isascii() for term in question.terms)
                else _FOREIGN_KEYWORDS
            )
        relevance += _KEYWORD_SHARE * telling * (keyword * max(relevance.max(), FLOOR) - relevance)
    relevance = _with_conversation(memories, relevance) * valid
    spoken_of = _favour_speakers(memories, question, valid, relevance)
    if question.period:
        _favour_period(memories, question.period, valid, relevance)
    if language.english:
        _favour_names(memories, valid, relevance)
    if question.wants_the_events and question.period:
        events = _events(memories, question.period, Match(similarity, keyword, relevance, valid))
        if (events.relevant & valid).any():
            return events
    floor = _floor(question, evidence, valid)
    # "Where do I live?" asks for one fact. Anything longer may be a request, on which preferences bear.
    if spoken_of or (
        question.asks_of_oneself
        and (len(question.terms) <= 1 + question.wants_what_holds or not language.english)
    ):
        return Match(similarity, keyword, relevance, evidence >= floor)
    [constraints] = (memories.columns.constrains > 0).nonzero()
    relevant = evidence >= floor
    relevance[constraints] *= _CONSTRAINT
    relevant[constraints] = evidence[constraints] >= _PREFERENCE_FLOOR
    return Match(similarity, keyword, relevance, relevant)
