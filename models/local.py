"""Extraction without an LLM: keeps the user's informative sentences, in their own words."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from ebbing.memory import Profile, Relation, event_date
from ebbing.schemas import Fact, Tier, Turn, chunks

from .classifier import Classifier
from .examples import Kind, embedded, kinds_for
from .protocols import Embedder, Vectors
from .sentences import entities, sentences

# Losing a true fact is worse than keeping a dull one, so dropping and fading need more than a tie.
_JUNK_SCORE = 0.6
_TIER_HANDICAP: dict[Tier | None, float] = {"immutable": 0.1, "long": 0.0, "short": 0.05, "session": 0.05}
_PROFILE_COSINE = 0.4
_LAST_LATIN_LETTER = "\u024f"
_LEAST_FOREIGN_BYTES = 13
_UNREAD = Kind((), "long")
_BATCH = 64


def _unreadable(text: str) -> bool:
    """The examples are English, and say nothing about other scripts."""
    letters = [c for c in text if c.isalpha()]
    return 3 * sum(c > _LAST_LATIN_LETTER for c in letters) > len(letters)


def _foreign_statement(text: str) -> bool:
    size = len("".join(filter(str.isalnum, text)).encode())
    return size >= _LEAST_FOREIGN_BYTES and not text.endswith(("?", "？", "؟"))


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
        classifier = await self._fitted()
        facts: list[list[Fact]] = [[] for _ in turns]
        for batch in chunks(list(dict.fromkeys(said)), _BATCH):
            vectors = await self._embedder.embed([text for _, text in batch])
            for (n, text), vector in zip(batch, vectors, strict=True):
                kind, informative = self._read(text, vector, classifier)
                if informative:
                    fact = self._fact(text, kind, turns[n].timestamp or datetime.now(UTC))
                    facts[n].append(fact.changed(quote=text, speaker=turns[n].name))
        return facts

    async def classify(self, text: str, at: datetime) -> Fact:
        classifier = await self._fitted()
        [vector] = await self._embedder.embed([text])
        return self._fact(text, self._read(text, vector, classifier)[0], at)

    async def judge(self, pairs: Sequence[tuple[Fact, Fact]]) -> list[Relation]:
        return [Relation.DISTINCT] * len(pairs)

    async def close(self) -> None:
        """The embedder belongs to the caller."""

    async def _fitted(self) -> Classifier:
        async with self._fitting:
            if self._classifier is None:
                texts = [text for kind in self._kinds for text in kind.examples]
                labels = [n for n, kind in enumerate(self._kinds) for _ in kind.examples]
                self._classifier = Classifier(texts, await embedded(texts, self._embedder), labels)
            return self._classifier

    def _read(self, text: str, vector: Vectors, classifier: Classifier) -> tuple[Kind, bool]:
        """The kind of fact that it would be, and whether it is one."""
        if _unreadable(text):
            return _UNREAD, _foreign_statement(text)
        scored = list(zip(classifier.scores(text, vector).tolist(), self._kinds, strict=True))
        tiers: Counter[Tier | None] = Counter()
        for score, kind in scored:
            tiers[kind.tier] += score
        # A profile's few examples would be outvoted by the hundreds built in.
        label, cosine = classifier.nearest(vector)
        if self._kinds[label].from_profile and cosine >= _PROFILE_COSINE:
            return self._kinds[label], tiers[None] < _JUNK_SCORE or cosine >= 1.5 * _PROFILE_COSINE
        tier = max(_TIER_HANDICAP, key=lambda tier: tiers[tier] - _TIER_HANDICAP[tier])
        _, kind = max((pair for pair in scored if pair[1].tier == tier), key=lambda pair: pair[0])
        return kind, tiers[None] < _JUNK_SCORE

    def _fact(self, text: str, kind: Kind, at: datetime) -> Fact:
        category = self._profile.categories.get(kind.category)
        day = event_date(text, at)
        tier = kind.tier or "long"
        if tier == "session" and day and day >= at.date() + timedelta(days=1):
            tier = "short"
        return Fact(
            fact=text,
            tier=tier,
            category=kind.category if category else "other",
            importance=kind.importance,
            entities=entities(text),
            event_date=day,
            safety=bool(category and category.safety),
        )
