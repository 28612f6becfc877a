"""Extraction without an LLM: keeps the sentences in which the user tells of themselves, in their own words."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import get_args

import numpy as np

from ebbing.memory import (
    Profile,
    Relation,
    dated,
    event_time,
    in_first_person,
    own_stretches,
    terms,
    without_context,
    without_reminder,
)
from ebbing.schemas import Fact, Finding, Memory, Tier, Turn, batches

from ..embedders.minilm import MiniLM
from ..pacing import Pacer, on_thread_if_long
from ..protocols import Extractor, Vectors, previous_turns
from . import forgetting, judge
from .features import dense_sentences, sentence_grams
from .kinds import Chances, Kind, Setting, danger, importance, is_fact, kind_of, lessen, stands_out, stored
from .networks import sentence_network
from .sentences import QUESTION_MARKS, Sentence, answering, entities, split

_ASKS_FOR_PRIVACY, _SURE_ANSWER = 0.5, 0.4
# The cosine with one of a profile's examples that puts a fact in its category, and the higher one that may
# also shorten its life or make a fact of a request.
_LIKE_AN_EXAMPLE, _PARAPHRASE = 0.5, 0.72
_READ_INLINE = 30
# Turns that are read together all queue for the embedder, ahead of other users'.
_CHARS_AT_ONCE = 4_000
_JUST_NOW = timedelta(hours=1)
_TIERS = get_args(Tier)


class LocalExtractor(Extractor):
    name = "local"

    def __init__(self, embedder: MiniLM, profile: Profile) -> None:
        self._embedder, self._profile = embedder, profile
        self._examples = [(name, text) for name, rule in profile.categories.items() for text in rule.examples]
        self._example_vectors: Vectors | None = None
        self._pacer = Pacer()

    async def check(self) -> None:
        await self.classify("warm up", datetime.now(UTC))

    async def extract(
        self, turns: Sequence[Turn], context: Sequence[Turn], known: Sequence[Memory] = ()
    ) -> list[list[Finding]]:
        spoken = [[turn for turn in some if turn.role == "user"] for some in (turns, context)]
        own_last = dict(zip(map(id, spoken[0]), previous_turns(*spoken), strict=True))
        pairs = zip(turns, previous_turns(turns, context), strict=True)
        found: list[list[Finding]] = []
        for some in batches(pairs, len(turns), _CHARS_AT_ONCE, lambda pair: len(pair[0].content)):
            readers = [self._findings(turn, before, own_last.get(id(turn))) for turn, before in some]
            found += await asyncio.gather(*readers) if len(readers) > 1 else [await readers[0]]
        return found

    async def classify(self, text: str, at: datetime) -> Fact:
        ((chances, vector),) = await self._read([Sentence(text)])
        kind = await self._by_profile(chances, vector, True) or kind_of(chances, text)
        return Fact(**dict(self._finding(text, kind, at)))

    async def chances(self, text: str) -> Chances:
        """How likely each label is for a sentence alone."""
        return (await self._read([Sentence(text)]))[0][0]

    async def judge(self, pairs: Sequence[tuple[Memory, Memory]]) -> list[Relation]:
        return await judge.relations(pairs, self._embedder)

    async def covered(self, request: str, at: datetime, memories: Sequence[Memory]) -> list[Memory]:
        return await forgetting.covered(request, memories, self._embedder)

    async def _read(self, sentences: Sequence[Sentence]) -> list[tuple[Chances, Vectors]]:
        texts = [without_reminder(sentence.text) async for sentence in self._pacer.over(sentences)]
        vectors = await self._embedder.embed(texts)
        await self._pacer.pause()

        def read() -> list[tuple[Chances, Vectors]]:
            english = [*map(self._embedder.reads_as_english, texts)]
            grams = [
                sentence_grams(text) if known else [] for text, known in zip(texts, english, strict=True)
            ]
            chances = sentence_network().chances(grams, dense_sentences(sentences, vectors, english))
            for text, known, own in zip(texts, english, chances, strict=True):
                if not known and not text.endswith(
                    QUESTION_MARKS
                ):  # read without its words, a statement is more easily taken for a request
                    lessen(own, "task")
            return list(zip(chances, vectors, strict=True))

        return read() if len(texts) <= _READ_INLINE else await asyncio.to_thread(read)

    async def _findings(self, turn: Turn, previous: Turn | None, own_last: Turn | None) -> list[Finding]:
        if turn.role != "user":
            return []
        if not (stretches := await on_thread_if_long(turn.content, _stretches, turn.content)):
            return []
        # Each is read apart: "she sent this:" is about the quotation, and not about what follows that.
        parts = [await self._read(stretch) for stretch in stretches]
        readings = [reading for part in parts for reading in part]
        settings = await on_thread_if_long(turn.content, _settings, parts)
        said = [sentence for stretch in stretches for sentence in stretch]
        texts = [sentence.text for sentence in said]
        requests = {
            text: _request(text, turn, own_last)
            async for text, (chances, _) in self._pacer.over(zip(texts, readings, strict=True))
            if _asks_to_forget(text, chances, len(said))
        }
        if any(chances["private"] >= _ASKS_FOR_PRIVACY for chances, _ in readings):
            return list(requests.values())
        asked = without_context(previous.content) if previous and _is_another(previous, turn) else ""
        if (answer := answering(asked, texts[0])) and texts[0] not in requests:
            joined = (await self._read([answer, *stretches[0][1:]]))[0]
            if not _stands_alone(texts[0], readings[0][0], joined[0]):
                readings[0], texts[0] = joined, answer.text
        findings = dict(requests)
        for sentence, text, (chances, vector), setting in zip(said, texts, readings, settings, strict=True):
            await self._pacer.pause()
            # A question can make any answer look a little like a fact.
            stated = is_fact(chances, text) and (text == sentence.text or stored(chances) >= _SURE_ANSWER)
            kind = await self._by_profile(chances, vector, stated) or (stated and kind_of(chances, text))
            if kind and text not in requests and stands_out(chances, setting, text):
                finding = self._finding(text, kind, turn.timestamp or datetime.now(UTC))
                findings[text] = finding.changed(
                    quote=sentence.text,
                    speaker=turn.name,
                    importance=importance(kind, chances, setting, text),
                )
        return list(findings.values())

    async def _by_profile(self, chances: Chances, vector: Vectors, is_stated: bool) -> Kind | None:
        """A profile's own categories were not there in training, so they go by their nearest example."""
        if not self._examples or chances["quoted"] > 0.5 or danger(chances) > 0.25:
            return None
        if self._example_vectors is None:
            self._example_vectors = await self._embedder.embed([text for _, text in self._examples])
        cosines = np.vecdot(self._example_vectors, vector)
        name, kind = self._examples[cosines.argmax()][0], kind_of(chances, "")
        tier = self._profile.categories[name].tier or kind.tier
        shortens = kind.category != "other" and _TIERS.index(tier) > max(
            _TIERS.index(kind.tier), _TIERS.index("long")
        )
        if cosines.max() < (_LIKE_AN_EXAMPLE if is_stated and not shortens else _PARAPHRASE):
            return None
        return Kind(name, tier, max(kind.importance, 0.7))

    def _finding(self, text: str, kind: Kind, at: datetime) -> Finding:
        rule = self._profile.categories.get(kind.category)
        finding = Finding(
            fact=text, entities=entities(text), safety=bool(rule and rule.safety), **kind._asdict()
        )
        finding = dated(finding, event_time(text, at, past=kind.category == "event"))
        outlasts_today = kind.tier == "session" and (days := finding.event_days) and days[1] > at.date()
        return finding.changed(tier="short") if outlasts_today else finding


def _stretches(content: str) -> list[list[Sentence]]:
    return [sentences for stretch in own_stretches(content) if (sentences := split(stretch))]


def _settings(parts: Sequence[Sequence[tuple[Chances, Vectors]]]) -> list[Setting]:
    """For each sentence, that of its stretch."""
    return [each for part in parts for each in [Setting.of([chances for chances, _ in part])] * len(part)]


def _asks_to_forget(text: str, chances: Chances, sentences: int) -> bool:
    """Alone in its turn, "don't remember that" can only mean what came before."""
    if chances["forget"] >= forgetting.least_chance(text):
        return True
    either = chances["forget"] + chances["private"]
    return sentences == 1 and either >= _ASKS_FOR_PRIVACY and forgetting.means_the_last_turn(text)


def _request(text: str, turn: Turn, own_last: Turn | None) -> Finding:
    lately = own_last and not (
        turn.timestamp and own_last.timestamp and turn.timestamp - own_last.timestamp > _JUST_NOW
    )
    last = own_last.turn_id if own_last and lately and forgetting.means_the_last_turn(text) else None
    return Finding(fact=text, quote=text, speaker=turn.name, forget=True, about_turn=last)


def _is_another(previous: Turn, turn: Turn) -> bool:
    return previous.role == "assistant" or (previous.role == "user" and previous.name != turn.name)


def _stands_alone(text: str, alone: Chances, joined: Chances) -> bool:
    """A whole statement needs no question, unless that is what makes it a danger: "Yes, I am."."""
    whole = in_first_person(text) and bool(terms(text)) and is_fact(alone, text)
    return whole and danger(joined) - danger(alone) < 0.5
