"""The judge's answers for one decision. A question gets a harmless answer at first, and the true one next time."""

from collections.abc import Sequence
from datetime import datetime

from ebbing.memory import Relation
from ebbing.models import Extractor, Pacer
from ebbing.schemas import Memory

from .model_waits import NotYet

# A memory that is born in the decision has another id each time, so its words and its time name it.
Key = tuple[object, ...]
Request = tuple[str, datetime]
"""A request to forget, and when it was made."""


def _key(memory: Memory) -> Key:
    return memory.speaker, memory.fact, memory.created_at, memory.agent_id


class Verdicts:
    def __init__(self, judge: Extractor) -> None:
        self._judge = judge
        self._relations: dict[tuple[Key, Key], Relation] = {}
        self._covered: dict[Request, dict[Key, bool]] = {}
        self._pairs: dict[tuple[Key, Key], tuple[Memory, Memory]] = {}
        self._requests: list[tuple[Request, Sequence[Memory]]] = []

    def relation(self, older: Memory, newer: Memory) -> Relation:
        if (pair := (_key(older), _key(newer))) not in self._relations:
            self._pairs[pair] = older, newer
        return self._relations.get(pair, Relation.DISTINCT)

    def covered(self, request: Request, memories: Sequence[Memory]) -> list[Memory]:
        """Those that the user asks to forget."""
        answers = self._covered.setdefault(request, {})
        if any(_key(memory) not in answers for memory in memories):
            self._requests.append((request, memories))
        return [memory for memory in memories if answers.get(_key(memory))]

    def require(self) -> None:
        """Raise `NotYet` if any answer was a stand-in."""
        if self._pairs or self._requests:
            raise NotYet(self._fetch)

    async def _fetch(self) -> None:
        pairs, self._pairs, requests, self._requests = self._pairs, {}, self._requests, []
        if pairs:
            answers = await self._judge.judge(list(pairs.values()))
            self._relations.update(zip(pairs, map(Relation, answers), strict=True))
        async for request, memories in Pacer().over(requests):
            chosen = set(map(_key, await self._judge.covered(*request, memories)))
            self._covered[request] |= {_key(memory): _key(memory) in chosen for memory in memories}
