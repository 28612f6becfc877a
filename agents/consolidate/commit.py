"""The commit order, in one place.

1. Persist the decision under the user's next number. A retry can then only carry out this decision,
   however the LLM would word it now, and a second writer finds the number taken.
2. Apply it to the store, so that whoever sees an event finds its effect there.
3. Publish it.
4. Replace it by its text-free ledger. Until then, whoever opens the user does 2 to 4 again.
5. Look for a later decision. If there is one, we stalled and were overtaken, and steps 2 and 3 may
   have put old states over new ones: ask for a repair.

Only then may the runtime acknowledge the commands.
"""

import asyncio
from collections.abc import Mapping

from cachetools import TTLCache

from ebbing.memory import clear_text_caches, embedded_text
from ebbing.models import Embedder, Vectors
from ebbing.schemas import Hit, Repair
from ebbing.stores import Decision, Ledger, Repository

from .. import metrics
from ..failures import patiently
from ..ports import Clock, Outbox
from ..tasks import Tasks


class Committer:
    def __init__(self, repository: Repository, outbox: Outbox, embedder: Embedder, clock: Clock) -> None:
        self._repository, self._outbox, self._embedder, self._clock = repository, outbox, embedder, clock
        # A stale ledger is caught when its next number turns out taken, so it must not outlive the fence.
        self._ledgers: TTLCache[str, Ledger] = TTLCache(20_000, 600)
        self.commits = Tasks()

    def distrust(self) -> None:
        """Another writer may have had our users."""
        self._ledgers.clear()

    async def open(self, user_id: str) -> Ledger:
        """The user's ledger, once any decision that was left half done has been carried out."""
        if ledger := self._ledgers.get(user_id):
            return ledger
        decision = await self._repository.last_decision(user_id)
        if decision.at:
            await self._complete(decision, await self._vectors(decision), again=True)
        return decision.ledger

    async def commit(self, decision: Decision, vectors: Mapping[str, Vectors]) -> bool:
        """False if another writer decided first: open the user and decide again."""
        self._ledgers.pop(decision.ledger.user_id, None)
        if not await self._repository.persist(decision, self._clock()):
            return False
        for change in decision.changes:
            metrics.DECISIONS.labels(change.type).inc()
        await self._complete(decision, vectors, again=False)
        return True

    async def _vectors(self, decision: Decision) -> dict[str, Vectors]:
        texts = {c.subject: embedded_text(c.data.memory) for c in decision.changes if c.data.memory}
        return dict(zip(texts, await self._embedder.embed(list(texts.values())), strict=True))

    async def _complete(self, decision: Decision, vectors: Mapping[str, Vectors], again: bool) -> None:
        # A rebalance cancels the caller. Step 5 must still run, and most of all then.
        await asyncio.shield(self.commits.start(self._carry_out(decision, vectors, again)))

    async def _carry_out(self, decision: Decision, vectors: Mapping[str, Vectors], again: bool) -> None:
        has_deleted = False

        async def is_left_to_us() -> bool:
            """Applying it again deletes first. Having begun, we must go on, whoever else has finished."""
            if has_deleted:
                return not await self._repository.overtaken(decision)
            return await self._repository.unfinished(decision)

        async def attempt() -> None:
            nonlocal again, has_deleted
            uncertain, again = again, True
            if not uncertain or await is_left_to_us():
                has_deleted |= uncertain
                await self._repository.apply(decision, vectors, self._clock(), uncertain)
                await self._publish(decision)
                await self._repository.finish(decision.ledger, self._clock())

        await patiently(attempt)
        if await patiently(self._repository.overtaken, decision):
            await patiently(self._ask_for_repair, decision)
        else:
            self._ledgers[decision.ledger.user_id] = decision.ledger

    async def _publish(self, decision: Decision) -> None:
        user_id = decision.ledger.user_id
        await self._outbox.publish(user_id, decision.changes, decision.tombstones)
        for change in decision.changes:
            if change.verb in ("erased", "forgotten"):
                clear_text_caches()
            if change.verb == "erased":
                await self._outbox.hit(
                    Hit(user_id=user_id, request_id=change.id, at=change.time, erased=True)
                )

    async def _ask_for_repair(self, decision: Decision) -> None:
        metrics.REPAIRS.inc()
        keys = tuple(dict.fromkeys([*(change.subject for change in decision.changes), *decision.tombstones]))
        await self._repository.retire(decision.ledger, self._clock())
        if keys and decision.at:
            await self._outbox.command(
                [Repair(user_id=decision.ledger.user_id, keys=keys, since=decision.at)]
            )
