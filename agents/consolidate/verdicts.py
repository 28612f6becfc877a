"""The judge's answers for one decision. A question gets a harmless answer at first, and the true one next time."""

from collections.abc import Sequence
from datetime import datetime

from ebbing.memory import Relation
from ebbing.models import Extractor, Pacer
from ebbing.schemas import Memory, chunks

from .model_waits import NotYet

# A memory that is born in the decision has another id each time, so its words and its time name it.
Key = tuple[object, ...]
Request = tuple[str, datetime]
"""A request to forget, and when it was made."""
_PAGE = 30


def _key(memory: Memory) -> Key:
    return memory.speaker, memory.fact, memory.created_at, memory.agent_id


def _is_last_page(covered: Sequence[Memory]) -> bool:
    return 2 * len(covered) < _PAGE


class Verdicts:
    def __init__(self, judge: Extractor) -> None:
        self._judge, self._pacer = judge, Pacer()
        self._relations: dict[tuple[Key, Key], Relation] = {}
        self._covered: dict[Request, dict[Key, bool]] = {}
        self._pairs: dict[tuple[Key, Key], tuple[Memory, Memory]] = {}
        self._requests: list[tuple[Request, Sequence[Memory]]] = []

    def relation(self, older: Memory, newer: Memory) -> Relation:
        if (pair := (_key(older), _key(newer))) not in self._relations:
            self._pairs[pair] = older, newer
        return self._relations.get(pair, Relation.DISTINCT)

    def covered(self, request: Request, likeliest_first: Sequence[Memory]) -> list[Memory]:
        """Those that the user asks to forget. They are judged by the page, until most of a page is spared."""
        answers, covered = self._covered.setdefault(request, {}), list[Memory]()
        for number, page in enumerate(chunks(likeliest_first, _PAGE)):
            if any(_key(memory) not in answers for memory in page):
                self._requests.append((request, likeliest_first[number * _PAGE :]))
                break
            covered += (chosen := [memory for memory in page if answers[_key(memory)]])
            if _is_last_page(chosen):
                break
        return covered

    def require(self) -> None:
        """Raise `NotYet` if any answer was a stand-in."""
        if self._pairs or self._requests:
            raise NotYet(self._fetch)

    async def _fetch(self) -> None:
        pairs, self._pairs, requests, self._requests = self._pairs, {}, self._requests, []
        if pairs:
            answers = await self._judge.judge(list(pairs.values()))
            self._relations.update(zip(pairs, map(Relation, answers), strict=True))
        for request, memories in requests:
            await self._fetch_pages(request, memories)

    async def _fetch_pages(self, request: Request, memories: Sequence[Memory]) -> None:
        """All that will be needed, since deciding again after each page would take quadratic time."""
        answers = self._covered[request]
        async for page in self._pacer.over(chunks(memories, _PAGE)):
            if any(_key(memory) not in answers for memory in page):
                chosen = set(map(_key, await self._judge.covered(*request, page)))
                answers |= {_key(memory): _key(memory) in chosen for memory in page}
            if _is_last_page([memory for memory in page if answers[_key(memory)]]):
                return
