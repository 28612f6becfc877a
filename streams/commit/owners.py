"""The `Store` of a cluster: an owner for each partition that this process has been assigned."""

import asyncio
import logging
from collections.abc import Collection

from cachetools import LRUCache

from ebbing.agents import Tasks, explained, once_reachable, patiently
from ebbing.schemas import EbbingError, Unavailable
from ebbing.stores import Decision, Held

from .owner import Cache, Owner
from .parts import Parts

log = logging.getLogger("ebbing")
_BEAT_SECONDS = 0.08
_BEAT_SECONDS_A_USER = 0.0015
_RETAKE_SECONDS = 0.2
_PATIENCE_SECONDS = 2


class Owners:
    def __init__(self, parts: Parts, cache_bytes: int) -> None:
        self._parts = parts
        # A user who is too large for it counts as half, or each of their turns would read them again.
        self._cache: Cache = LRUCache(cache_bytes, lambda held: min(held.nbytes, cache_bytes // 2))
        self.tasks, self.partition_of = Tasks(), parts.projection.ledgers.partition_of
        self._assigned: dict[int, asyncio.Task[None]] = {}
        self._owners: dict[int, Owner] = {}
        self._taken: set[int] = set()
        self._settled, self._changed = asyncio.Event(), asyncio.Event()
        self._last_beat, self._committing = 0.0, 0

    async def taken(self) -> None:
        """Wait until each assigned partition has been taken once."""
        while not self._assigned.keys() <= self._taken:
            self._changed.clear()
            await self._changed.wait()

    def unsettle(self) -> None:
        """A rebalance has begun. Owners go on, but one that fails must not fence its successor."""
        self._settled.clear()

    def assign(self, partitions: Collection[int]) -> None:
        for partition in self._assigned.keys() - partitions:
            self._assigned.pop(partition).cancel()
        for partition in sorted(set(partitions) - self._assigned.keys()):
            self._assigned[partition] = self.tasks.start(self._own(partition))
        self._settled.set()
        self._changed.set()

    async def _own(self, partition: int) -> None:
        """What is set up wrongly stops the start. Later it is an outage, since it worked before."""
        while True:
            await (patiently if self._taken else once_reachable)(self._serve, partition)
            await asyncio.sleep(_RETAKE_SECONDS)

    async def _serve(self, partition: int) -> None:
        await self._settled.wait()
        async with Owner.taking(self._parts, partition, self._cache) as owner:
            self._owners[partition] = owner
            self._taken.add(partition)
            self._changed.set()
            duties = [self._commit(owner), *map(owner.keeper.run, owner.keeper.duties())]
            running = [asyncio.create_task(duty) for duty in duties]
            try:
                (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
            except EbbingError as error:
                log.warning("taking partition %d again: %s", partition, explained(error))
            finally:
                if self._owners.get(partition) is owner:
                    del self._owners[partition]
                for task in running:
                    task.cancel()
                await asyncio.gather(*running, return_exceptions=True)

    async def _commit(self, owner: Owner) -> None:
        while True:
            await owner.commit_waiting(self._beat)

    async def _beat(self) -> None:
        """A batch costs as much as several turns, so the more users are waiting, the further apart batches begin."""
        now = asyncio.get_running_loop().time()
        gap = min(_BEAT_SECONDS_A_USER * (self._committing - 1), _BEAT_SECONDS)
        self._last_beat = max(self._last_beat + gap, now)
        if self._last_beat > now:
            await asyncio.sleep(self._last_beat - now)

    async def _owner(self, user_id: str) -> Owner:
        partition = self.partition_of(user_id)
        if partition not in self._owners:
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    while partition not in self._owners:
                        self._changed.clear()
                        await self._changed.wait()
            except TimeoutError:
                raise Unavailable(f"partition {partition} has not been taken yet") from None
        return self._owners[partition]

    async def open(self, user_id: str, *, erasing: bool = False) -> Held:
        return await (await self._owner(user_id)).open(user_id, erasing=erasing)

    async def commit(self, decision: Decision) -> bool:
        owner = await self._owner(decision.ledger.user_id)
        self._committing += 1
        try:
            return await owner.commit(decision)
        finally:
            self._committing -= 1

    async def repair(self, user_id: str) -> None:
        (await self._owner(user_id)).keeper.want(user_id)
