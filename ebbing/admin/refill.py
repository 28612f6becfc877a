"""Writes a fold into an empty store."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from ebbing.agents import patiently
from ebbing.memory import embedded_text, evictable
from ebbing.models import Embedder
from ebbing.schemas import Memory
from ebbing.stores import Decision, Ledger, Repository

from .fold import Fold

_USERS_AT_ONCE = 16


def _counted(ledger: Ledger, memories: list[Memory]) -> Ledger:
    counts = Counter(ledger.counts) + Counter(memory.category for memory in memories if evictable(memory))
    ends = filter(None, [ledger.closed_until, *(memory.valid_to for memory in memories)])
    return ledger.changed(counts=dict(counts), closed_until=max(ends, default=None))


class Refiller:
    def __init__(
        self, fold: Fold, repository: Repository, embedder: Embedder, seq: int, now: datetime
    ) -> None:
        """Every user goes on from `seq`, since compaction may have taken their latest events."""
        self._fold, self._repository, self._embedder = fold, repository, embedder
        self._seq, self._now = seq, now
        self.written: Counter[str] = Counter(users=0, memories=0, outcomes=0)

    async def refill(self, users: Iterable[str]) -> None:
        waiting = iter(users)

        async def work() -> None:
            for user_id in waiting:
                await self._refill(user_id)

        workers = [asyncio.create_task(work()) for _ in range(_USERS_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    async def _refill(self, user_id: str) -> None:
        ledger = Ledger(user_id=user_id, seq=self._seq, erased=self._fold.marker(user_id))
        for changes in self._fold.changes(user_id):
            memories = [change.data.memory for change in changes if change.data.memory]
            vectors = await patiently(self._embedder.embed, [embedded_text(memory) for memory in memories])
            ledger = _counted(ledger, memories).changed(number=ledger.number + 1)
            by_id = dict(zip((memory.id for memory in memories), vectors, strict=True))
            await self._repository.apply(
                Decision(ledger=ledger, changes=tuple(changes)), by_id, self._now, False
            )
            self.written.update(memories=len(memories), outcomes=len(changes) - len(memories))
        for notes in self._fold.notes(user_id):
            ledger = ledger.changed(number=ledger.number + 1)
            await self._repository.apply(Decision(ledger=ledger, notes=tuple(notes)), {}, self._now, False)
        await self._repository.finish(ledger.changed(number=ledger.number or 1), self._now)
        self.written["users"] += 1
