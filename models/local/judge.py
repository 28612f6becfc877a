"""Without an LLM, only an explicit change or a new value of plainly the same thing retires a fact."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

import numpy as np

from ebbing.memory import INSTRUCTION, Relation, is_hedged, is_negative, is_passing, tells_of_change, terms
from ebbing.schemas import Memory, chunks

from ..embedders.minilm import MiniLM
from ..pacing import Pacer
from .features import dense_pair, pair_features
from .networks import pair_network
from .towns import how_far, load_towns_for

_UPDATE, _LIKELY_UPDATE, _NEW_NUMBER = 0.8, 0.5, 0.25
_SAME, _UNCLEAR = 0.75, 0.45
_DIGITS = re.compile(r"\d+")
_LONGEST = 300
_ALIKE, _UNRELATED = 0.4, 0.15
_ALIKE_ABROAD = 0.5


def _told_to_another(older: Memory, newer: Memory) -> bool:
    """A budget for travel is not one for gifts, though only the agents tell them apart."""
    agents = [{memory.agent_id, *(e.agent_id for e in memory.history)} - {None} for memory in (older, newer)]
    return all(agents) and agents[0].isdisjoint(agents[1])


def _differ_once(older: Memory, newer: Memory) -> bool:
    """Two differences make another thing with its own value: the code at the gym, and the one at the pool."""
    old, new = (memory.fact.casefold().split() for memory in (older, newer))
    changes = (
        old[a:b] for kind, a, b, _, _ in SequenceMatcher(None, old, new).get_opcodes() if kind == "replace"
    )
    return sum(bool(set(terms(" ".join(words))) - set(terms(newer.fact))) for words in changes) <= 1


def _names_its_end(older: Memory, newer: Memory) -> bool:
    return tells_of_change(newer) and set(terms(older.fact)) <= set(terms(newer.fact))


def _needed(older: Memory, newer: Memory) -> float:
    """How sure of an update the network must be. Less will do where the two are plainly of the same thing."""
    old, new = (_DIGITS.sub("", memory.fact.casefold()).split() for memory in (older, newer))
    if older.safety:
        return _UPDATE
    if old == new:
        return _NEW_NUMBER
    category = older.category if older.category == newer.category else None
    plain = (
        category == INSTRUCTION
        or (category == "home" and how_far(older.fact, newer.fact) == "far")
        or (category == "work" and old[:3] == new[:3] and tells_of_change(newer))
        or _names_its_end(older, newer)
    )
    return _LIKELY_UPDATE if plain else _UPDATE


def _may_retire(older: Memory, newer: Memory, cosine: float) -> bool:
    """Each of these can only keep a fact that the network would have retired."""
    if _told_to_another(older, newer) or (newer.tier == "session" and older.tier != "session"):
        return False
    explicit, towns = tells_of_change(newer) or is_negative(newer.fact), how_far(older.fact, newer.fact)
    if is_hedged(newer) or towns == "near":
        return False
    shared = not set(terms(older.fact)).isdisjoint(terms(newer.fact))
    if older.safety:
        return explicit and shared and not newer.safety
    if older.category == INSTRUCTION:  # all of them share their small talk: "always answer in…"
        return cosine >= _ALIKE
    if not (shared or (older.attribute and (explicit or older.attribute == newer.attribute))):
        return False
    if towns == "only older":  # what one lives in or moves to may be no place at all
        return explicit and newer.category == "home"
    if "event" in (older.category, newer.category) and not explicit:
        return False
    # A bare new value replaces only what holds now: not one occasion another, nor a memory of the past.
    return explicit or (
        _differ_once(older, newer) and not (is_passing(newer) or is_passing(older) or towns == "only newer")
    )


def _relation(older: Memory, newer: Memory, chances: Mapping[str, float], cosine: float) -> Relation:
    if chances["same"] >= _SAME:
        return Relation.SAME
    if chances["update"] >= _needed(older, newer) and _may_retire(older, newer, cosine):
        return Relation.UPDATE
    news_of_it = older.category == newer.category in ("home", "work") and tells_of_change(newer)
    # A doubt puts the newer ahead of the older in every answer, so a mere occasion must be about the same thing.
    aside = (
        is_passing(newer)
        and cosine < _ALIKE
        and (newer.category != older.category or newer.tier != older.tier or cosine < _UNRELATED)
    )
    likely = chances["update"] + chances["unclear"] >= _UNCLEAR and not aside
    return Relation.UNCLEAR if likely or news_of_it or _names_its_end(older, newer) else Relation.DISTINCT


def _may_differ_abroad(older: Memory, newer: Memory, cosine: float) -> bool:
    if older.category == newer.category == "home":
        return True
    shared = not set(terms(older.fact)).isdisjoint(terms(newer.fact))
    return cosine >= _ALIKE_ABROAD and (shared or older.category == newer.category)


async def relations(pairs: Sequence[tuple[Memory, Memory]], embedder: MiniLM) -> list[Relation]:
    verdicts, pacer = [Relation.DISTINCT] * len(pairs), Pacer()
    brief = [n for n, pair in enumerate(pairs) if max(len(memory.fact) for memory in pair) <= _LONGEST]
    await load_towns_for(pairs[n][0].fact for n in brief)
    for places in chunks(brief, 64):
        texts = [(pairs[n][0].fact, pairs[n][1].fact) for n in places]
        vectors = (await embedder.embed([text for both in texts for text in both])).reshape(
            len(places), 2, -1
        )
        features = [pair_features(*both) async for both in pacer.over(texts)]
        dense = np.array(
            [dense_pair(old, new, sizes) for (old, new), (_, sizes) in zip(vectors, features, strict=True)]
        )
        opinions = pair_network().chances([grams for grams, _ in features], dense)
        for n, both, (old, new), chances in zip(places, texts, vectors, opinions, strict=True):
            await pacer.pause()
            if all(map(embedder.reads_as_english, both)):
                verdicts[n] = _relation(*pairs[n], chances, float(old @ new))
            elif _may_differ_abroad(*pairs[n], float(old @ new)):
                verdicts[n] = Relation.UNCLEAR  # the network knows only English wordings of a change
    return verdicts
