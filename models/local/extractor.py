"""Extraction without an LLM: keeps the user's informative sentences, in their own words."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, get_args

from ebbing.memory import Profile, Relation, attribute_of, event_date
from ebbing.schemas import Fact, Tier, Turn, chunks

from ..protocols import Embedder, Vectors
from .answers import answered_danger, previous_turns
from .classifier import Classifier
from .examples import Kind, embedded, kinds_for
from .grammar import (
    assertions,
    goes_on,
    is_english,
    is_personal,
    is_question,
    is_substantial,
    without_the_moment,
)
from .sentences import entities, sentences

# Losing a true fact is worse than keeping a dull one, so anything but keeping it `long` needs evidence.
_JUNK_SCORE = 0.67
_IMPERSONAL_JUNK_SCORE = 0.48
_LEAST_SCORE: dict[Tier, float] = {"immutable": 0.45, "long": 0.0, "short": 0.42, "session": 0.5}
# A stated time adds this to its tier. "Right now" is hidden from the classifier, so that it counts only
# once: enough to settle "I have a headache", and too little for "I'm pregnant".
_TIME_SCORE = 0.25
_NEAR = timedelta(weeks=3)
# A profile's few examples would be outvoted by the hundreds built in, so they need a lower score.
_PROFILE_SCORE = 0.1
_PROFILE_PARAPHRASE = 0.75
_LONGEST_FIRST = get_args(Tier)
_PLAIN = Kind((), "long")
_LONGEST_JUNK = 600
_BATCH = 64


class _Reading(NamedTuple):
    kind: Kind
    informative: bool


class LocalExtractor:
    name = "local"

    def __init__(self, embedder: Embedder, profile: Profile) -> None:
        self._embedder = embedder
        self._profile = profile
        self._kinds = kinds_for(profile)
        self._classifier: Classifier | None = None
        self._fitting = asyncio.Lock()

    async def check(self) -> None:
        await self._fitted()

    async def extract(self, turns: Sequence[Turn], context: Sequence[Turn]) -> list[list[Fact]]:
        said = [(n, text) for n, t in enumerate(turns) if t.role == "user" for text in sentences(t.content)]
        facts: list[list[Fact]] = [[] for _ in turns]
        for batch in chunks(list(dict.fromkeys(said)), _BATCH):
            timed = [(text, turns[n].timestamp or datetime.now(UTC)) for n, text in batch]
            for (n, _), (text, at), reading in zip(batch, timed, await self._read(timed), strict=True):
                if reading.informative or len(text) > _LONGEST_JUNK:
                    fact = self._fact(text, reading.kind, at)
                    facts[n].append(fact.changed(quote=text, speaker=turns[n].name))
        for n, previous in enumerate(previous_turns(turns, context)):
            if answer := answered_danger(turns[n], previous):
                facts[n] = [answer, *(fact for fact in facts[n] if fact.quote != answer.quote)]
        return facts

    async def classify(self, text: str, at: datetime) -> Fact:
        [reading] = await self._read([(text, at)])
        return self._fact(text, reading.kind, at)

    async def judge(self, pairs: Sequence[tuple[Fact, Fact]]) -> list[Relation]:
        return [Relation.DISTINCT] * len(pairs)

    async def close(self) -> None:
        """The embedder belongs to the caller."""

    async def _fitted(self) -> Classifier:
        async with self._fitting:
            if self._classifier is None:
                texts = [text for kind in self._kinds for text in kind.examples]
                labels = [n for n, kind in enumerate(self._kinds) for _ in kind.examples]
                self._classifier = Classifier(texts, await embedded(self._kinds, self._embedder), labels)
            return self._classifier

    async def _read(self, said: Sequence[tuple[str, datetime]]) -> list[_Reading]:
        classifier = await self._fitted()
        parts = {text: assertions(without_the_moment(text)) for text, _ in said if is_english(text)}
        unique = list(dict.fromkeys([*parts, *(part for each in parts.values() for part in each)]))
        vectors = dict(zip(unique, await self._embedder.embed(unique), strict=True)) if unique else {}

        def read(text: str, at: datetime) -> _Reading:
            if text not in parts:
                return _Reading(_PLAIN, is_substantial(text) and not is_question(text))
            timed = _tier_of_time(text, at)
            voted = _strongest([self._vote(part, vectors[part], classifier, timed) for part in parts[text]])
            if voted.kind.category == "allergy":
                return voted
            return self._by_profile(text, vectors[text], classifier, asserts=bool(parts[text])) or voted

        return [read(text, at) for text, at in said]

    def _by_profile(
        self, text: str, vector: Vectors, classifier: Classifier, asserts: bool
    ) -> _Reading | None:
        """A question asserts nothing, but a profile may ask for just such a one."""
        label, cosine = classifier.nearest(vector)
        kind = self._kinds[label]
        if not kind.from_profile:
            return None
        likely = asserts and classifier.scores(text, vector)[label] >= _PROFILE_SCORE
        return _Reading(kind, True) if likely or cosine >= _PROFILE_PARAPHRASE else None

    def _vote(self, text: str, vector: Vectors, classifier: Classifier, timed: Tier | None) -> _Reading:
        scored = list(zip(classifier.scores(text, vector).tolist(), self._kinds, strict=True))
        tiers: defaultdict[Tier | None, float] = defaultdict(float)
        for score, kind in scored:
            tiers[kind.tier] += score
        if timed:
            tiers[timed] += _TIME_SCORE
        # A home, an age or a phone number is a fact, and outlasts the day, however it is worded.
        valued = attribute_of(Fact(fact=text)) is not None
        likely = [
            t for t, least in _LEAST_SCORE.items() if tiers[t] >= least and not (valued and t == "session")
        ]
        tier = max(likely, key=lambda tier: tiers[tier], default="long")
        _, kind = max((pair for pair in scored if pair[1].tier == tier), key=lambda pair: pair[0])
        junk = tiers[None] >= (_JUNK_SCORE if is_personal(text) else _IMPERSONAL_JUNK_SCORE)
        return _Reading(kind, valued or not junk)

    def _fact(self, text: str, kind: Kind, at: datetime) -> Fact:
        category = self._profile.categories.get(kind.category)
        day = event_date(text, at)
        outlasts_today = kind.tier == "session" and day is not None and day > at.date()
        return Fact(
            fact=text,
            tier="short" if outlasts_today else kind.tier or "long",
            category=kind.category if category else "other",
            importance=kind.importance,
            entities=entities(text),
            event_date=day,
            safety=bool(category and category.safety),
        )


def _tier_of_time(text: str, at: datetime) -> Tier | None:
    day = event_date(text, at)
    if day and timedelta() < day - at.date() <= _NEAR:
        return "short"
    if without_the_moment(text) != text:
        return "session"
    # What is over is no errand, though last night may still be today's mood.
    return "long" if day and (at.date() - day).days > 1 and not goes_on(text) else None


def _strongest(readings: list[_Reading]) -> _Reading:
    """A sentence lasts as long as the most lasting thing that it says."""
    kept = [reading for reading in readings if reading.informative]
    fallback = readings[0] if readings else _Reading(_PLAIN, False)
    return min(kept, key=lambda reading: _LONGEST_FIRST.index(reading.kind.tier), default=fallback)
