"""Chooses the memories that an extractor reads beside a user's turns."""

from collections.abc import Sequence

from ebbing.memory import own_words, related_to
from ebbing.models import Embedder, on_thread_if_long, sentences
from ebbing.schemas import Change, Memory, Seen, Turn, batches

from ..ports import Clock
from ..working_sets import WorkingSets

# About 300 tokens for a lone turn, and a little more for each further turn of a batch.
_BYTES, _BYTES_A_TURN, _MOST_BYTES = 1_000, 150, 3_000
_LONGEST_SHOWN = 400
_SENTENCES_AT_EACH_END = 4


def _size(memory: Memory) -> int:
    return len(f"{memory.speaker or ''}{memory.agent_id or ''}{memory.fact}".encode()) + 8


async def _probes(turn: Turn) -> list[str]:
    """Beside a long paste, the user's own words are at one of its ends."""
    said = await on_thread_if_long(turn.content, lambda: sentences(own_words(turn.content)))
    return said[:_SENTENCES_AT_EACH_END] + said[_SENTENCES_AT_EACH_END:][-_SENTENCES_AT_EACH_END:]


class KnownMemories:
    """They may lag behind the turns just before. `Seen` tells consolidate which pairs are still to be judged."""

    def __init__(self, working_sets: WorkingSets, embedder: Embedder, clock: Clock) -> None:
        self._working_sets, self._embedder, self._clock = working_sets, embedder, clock

    def observe(self, change: Change) -> None:
        self._working_sets.observe(change)

    async def related(
        self, turns: Sequence[Turn], context: Sequence[Turn]
    ) -> tuple[list[Memory], Seen | None]:
        if not (spoken := [turn for turn in turns if turn.role == "user"]):
            return [], None
        memories, seq = await self._working_sets.get(spoken[0].user_id, 0)
        if not memories:
            return [], Seen(ids=frozenset(), seq=seq)
        texts = [text for turn in spoken for text in await _probes(turn)]
        texts += [text for turn in context[-1:] for text in (await _probes(turn))[-1:]]
        ranked = related_to(memories, texts, await self._embedder.embed(texts), self._clock())
        room = min(_BYTES + _BYTES_A_TURN * len(spoken), _MOST_BYTES)
        brief = (memory for memory in ranked if _size(memory) <= _LONGEST_SHOWN)
        shown = next(batches(brief, len(ranked), room, _size), [])
        return shown, Seen(ids=frozenset(memory.id for memory in shown), seq=seq)
