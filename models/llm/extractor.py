"""Extraction, classification and judgement by any OpenAI-compatible chat model."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ebbing.memory import DANGER, Profile, Relation, as_said, find_quote
from ebbing.schemas import Fact, Finding, Memory, Turn, TurnFailed, chunks

from ..endpoint import Denied, Endpoint
from ..local.extractor import LocalExtractor
from ..protocols import Extractor
from . import prompts
from .chat import Chat, TooLong
from .transcript import Line, Transcript, day, transcripts

_MOST_ANSWER_TOKENS = 3_000
_LABEL_TOKENS = 300
_PAIRS_PER_CALL = 20
_JUDGE_CALLS_AT_ONCE = 8
_JUDGED_CHARS = 600
_SURELY = 0.8


def _holder(found: prompts.Found, spoken: Sequence[Line]) -> Line:
    """Models miscount, so the quote decides. A quote that nobody said is left for the checks to count."""
    claimed = [line for number, line in enumerate(spoken, 1) if number == found.turn]
    candidates = [*claimed, *spoken]
    return next((line for line in candidates if find_quote(found.quote, line.text)), candidates[0])


def _attributed(memory: Memory) -> str:
    named = not memory.speaker or memory.fact.startswith(memory.speaker)
    return memory.fact if named else f"{memory.speaker}: {memory.fact}"


def _told_to(memory: Memory, agent_id: str | None) -> str:
    """A budget that was told to another agent is likely for another thing."""
    return f" (told to {memory.agent_id})" if agent_id and memory.agent_id not in (None, agent_id) else ""


def _shown(memory: Memory, quoted: bool = False) -> str | dict[str, Any]:
    details = {
        "date": memory.event_date and str(memory.event_date),
        "safety": memory.safety,
        "told to": memory.agent_id,
        "user's words": quoted and memory.quote,
    }
    known = {key: value for key, value in details.items() if value}
    return {"fact": _attributed(memory), **known} if known else _attributed(memory)


def _finding(found: prompts.Found, turn: Turn, known: Sequence[Memory]) -> Finding:
    """A number that names no memory is dropped. The assistant's words say nothing of the user's memories."""
    if turn.role == "assistant":
        return found.on(found.fact, turn.timestamp, found.quote, role="assistant")
    ids = {number: memory.id for number, memory in enumerate(known, 1)}
    return found.on(
        found.fact,
        turn.timestamp,
        found.quote,
        speaker=turn.name,
        replaces=tuple(ids[number] for number in found.replaces or () if number in ids),
        repeats=ids.get(found.repeats or 0),
        forget=bool(found.forget),
    )


class LLMExtractor(Extractor):
    reads_memories = True

    def __init__(
        self,
        profile: Profile,
        *,
        model: str,
        api_key: str | None,
        base_url: str | None,
        max_in_flight: int = 64,
        timeout: float = 60,
        second_opinion: LocalExtractor | None = None,
    ) -> None:
        self._second_opinion = second_opinion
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

    async def extract(
        self, turns: Sequence[Turn], context: Sequence[Turn], known: Sequence[Memory] = ()
    ) -> list[list[Finding]]:
        facts: list[dict[str, Finding]] = [{} for _ in turns]
        # One call at a time, so that a pasted book takes one slot and not every user's.
        for transcript in transcripts(turns, context):
            for line, found in await self._read(transcript, known):
                assert line.place is not None
                finding = await self._with_second_opinion(_finding(found, line.turn, known))
                facts[line.place].setdefault(finding.fact, finding)
        return [list(distinct.values()) for distinct in facts]

    async def classify(self, text: str, at: datetime) -> Fact:
        labels = await self._chat.ask(self._classification, {"date": day(at), "fact": text}, _LABEL_TOKENS)
        return Fact(**dict(await self._with_second_opinion(labels.on(text, at))))

    async def judge(self, pairs: Sequence[tuple[Memory, Memory]]) -> list[Relation]:
        relations = [Relation.DISTINCT] * len(pairs)
        # A verdict on part of a text could retire what the rest of it says.
        brief = [i for i, pair in enumerate(pairs) if max(len(fact.fact) for fact in pair) <= _JUDGED_CHARS]
        parts = list(chunks(brief, _PAIRS_PER_CALL))
        for some in chunks(parts, _JUDGE_CALLS_AT_ONCE):
            answers = await asyncio.gather(*(self._verdicts([pairs[i] for i in places]) for places in some))
            for places, verdicts in zip(some, answers, strict=True):
                if len(verdicts) == len(places):
                    for place, verdict in zip(places, verdicts, strict=True):
                        relations[place] = Relation(verdict)
        return relations

    async def covered(self, request: str, at: datetime, memories: Sequence[Memory]) -> list[Memory]:
        facts = {
            n: f"{m.stated_at:%Y-%m-%d %H:%M} {_attributed(m)[:_JUDGED_CHARS]}"
            for n, m in enumerate(memories, 1)
        }
        answer = await self._chat.ask(
            prompts.FORGETTING,
            {"request": request, "now": f"{at:%Y-%m-%d %H:%M}", "facts": facts},
            _LABEL_TOKENS,
        )
        return [memory for number, memory in enumerate(memories, 1) if number in answer.forget]

    async def close(self) -> None:
        await self._endpoint.close()

    async def _with_second_opinion(self, finding: Finding) -> Finding:
        """A weak LLM files an allergy as a preference, or makes one out of a liking for peanuts."""
        if not self._second_opinion or finding.forget or not DANGER.search(finding.fact):
            return finding
        said = finding.quote or finding.fact
        if finding.category != "allergy":
            sure = (await self._second_opinion.chances(as_said(finding.fact)))["allergy"] >= _SURELY
            return finding.changed(category="allergy") if sure else finding
        if (
            len(said.split()) > 2
            and not DANGER.search(said)
            and (await self._second_opinion.chances(said))["like"] >= _SURELY
        ):
            return finding.changed(fact=said, category="preference", tier="long", replaces=(), repeats=None)
        return finding

    async def _read(
        self, transcript: Transcript, known: Sequence[Memory]
    ) -> list[tuple[Line, prompts.Found]]:
        spoken = transcript.spoken
        tokens = min(200 + sum(100 + 3 * line.size for line in spoken), _MOST_ANSWER_TOKENS)
        prompt, data = prompts.DEEDS, dict[str, object](messages=transcript.messages())
        if any(line.turn.role == "user" for line in spoken):
            agent_id = spoken[-1].turn.agent_id
            shown = {n: _attributed(m) + _told_to(m, agent_id) for n, m in enumerate(known, 1)}
            prompt, data = self._extraction, {"known": shown, **data}
        try:
            findings = await self._chat.ask(prompt, data, tokens, divisible=transcript.divisible)
        except TooLong:
            if not transcript.divisible:
                raise
            return [pair for half in transcript.halves() for pair in await self._read(half, known)]
        return [(_holder(found, spoken), found) for found in findings.facts]

    async def _verdicts(self, pairs: Sequence[tuple[Memory, Memory]]) -> Sequence[str]:
        shown = [{"older": _shown(older), "newer": _shown(newer, older.safety)} for older, newer in pairs]
        try:
            return (await self._chat.ask(prompts.JUDGEMENT, shown, 40 + 10 * len(pairs))).verdicts
        except TurnFailed:
            return []
