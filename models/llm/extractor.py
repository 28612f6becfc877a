"""Extraction, classification and judgement by any OpenAI-compatible chat model."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ebbing.memory import Profile, Relation, find_quote
from ebbing.schemas import Fact, Turn, TurnFailed, chunks

from ..endpoint import Denied, Endpoint
from . import prompts
from .chat import Chat, TooLong
from .transcript import Line, Transcript, day, transcripts

_MOST_ANSWER_TOKENS = 3_000
_LABEL_TOKENS = 300
_PAIRS_PER_CALL = 20
_JUDGED_CHARS = 600


def _holder(found: prompts.Found, spoken: Sequence[Line]) -> Line:
    """Models miscount, so the quote decides. A quote that nobody said is left for the checks to count."""
    claimed = [line for number, line in enumerate(spoken, 1) if number == found.turn]
    candidates = [*claimed, *spoken]
    return next((line for line in candidates if find_quote(found.quote, line.text)), candidates[0])


def _shown(fact: Fact) -> str | dict[str, Any]:
    details = {"speaker": fact.speaker, "date": fact.event_date and str(fact.event_date)}
    known = {key: value for key, value in details.items() if value}
    return {"fact": fact.fact, **known} if known else fact.fact


class LLMExtractor:
    def __init__(
        self,
        profile: Profile,
        *,
        model: str,
        api_key: str | None,
        base_url: str | None,
        max_in_flight: int = 64,
        timeout: float = 60,
    ) -> None:
        self.name = f"llm:{model}"
        self._endpoint = Endpoint(model, "EBBING_LLM_MODEL", api_key, base_url, max_in_flight, timeout)
        self._chat = Chat(self._endpoint)
        self._extraction = prompts.extraction(profile)
        self._classification = prompts.classification(profile)

    async def check(self) -> None:
        try:
            await self._chat.probe(self._extraction)
        except Denied as error:
            raise error.at_start() from None

    async def extract(self, turns: Sequence[Turn], context: Sequence[Turn]) -> list[list[Fact]]:
        facts: list[dict[str, Fact]] = [{} for _ in turns]
        # One call at a time, so that a pasted book takes one slot and not every user's.
        for transcript in transcripts(turns, context):
            for line, found in await self._read(transcript):
                assert line.place is not None
                fact = found.on(found.fact, line.turn.timestamp, found.quote, line.turn.name)
                facts[line.place].setdefault(fact.fact, fact)
        return [list(distinct.values()) for distinct in facts]

    async def classify(self, text: str, at: datetime) -> Fact:
        labels = await self._chat.ask(self._classification, {"date": day(at), "fact": text}, _LABEL_TOKENS)
        return labels.on(text, at)

    async def judge(self, pairs: Sequence[tuple[Fact, Fact]]) -> list[Relation]:
        relations = [Relation.DISTINCT] * len(pairs)
        # A verdict on part of a text could retire what the rest of it says.
        brief = [i for i, pair in enumerate(pairs) if max(len(fact.fact) for fact in pair) <= _JUDGED_CHARS]
        for places in chunks(brief, _PAIRS_PER_CALL):
            verdicts = await self._verdicts([pairs[place] for place in places])
            if len(verdicts) == len(places):
                for place, verdict in zip(places, verdicts, strict=True):
                    relations[place] = Relation(verdict)
        return relations

    async def close(self) -> None:
        await self._endpoint.close()

    async def _read(self, transcript: Transcript) -> list[tuple[Line, prompts.Found]]:
        spoken = transcript.spoken
        tokens = min(200 + sum(80 + 3 * line.size for line in spoken), _MOST_ANSWER_TOKENS)
        try:
            findings = await self._chat.ask(
                self._extraction, transcript.messages(), tokens, divisible=transcript.divisible
            )
        except TooLong:
            if not transcript.divisible:
                raise
            return [pair for half in transcript.halves() for pair in await self._read(half)]
        return [(_holder(found, spoken), found) for found in findings.facts]

    async def _verdicts(self, pairs: Sequence[tuple[Fact, Fact]]) -> Sequence[str]:
        shown = [{"older": _shown(older), "newer": _shown(newer)} for older, newer in pairs]
        try:
            return (await self._chat.ask(prompts.JUDGEMENT, shown, 40 + 10 * len(pairs))).verdicts
        except TurnFailed:
            return []
