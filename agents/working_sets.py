"""Users' memories in RAM: bounded in bytes, loaded from the store and kept current by change events."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ebbing.memory import Profile, WorkingSet, embedded_text
from ebbing.schemas import REEMBEDDED, Change, EbbingError, chunks
from ebbing.stores import DECODED_AT_ONCE, Found, Repository

from . import metrics
from .tasks import Tasks

_EVENT_PATIENCE_SECONDS = 0.25
_ENTRY_BYTES = 2_000


@dataclass
class _Entry:
    memories: WorkingSet
    loaded: bool = False
    seq: int = 0
    """Every change up to here is in `memories`, or its id is in `dirty`."""
    dirty: set[str] = field(default_factory=set)
    size: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    advanced: asyncio.Event = field(default_factory=asyncio.Event)

    def is_current(self, seq: int) -> bool:
        return self.loaded and self.seq >= seq and not self.dirty and not self.lock.locked()


def _fill(memories: WorkingSet, found: Found, keys: Collection[str]) -> None:
    if keys:
        memories.put([found.memories[key] for key in keys], np.stack([found.vectors[key] for key in keys]))


class WorkingSets:
    def __init__(self, repository: Repository, profile: Profile, max_bytes: int) -> None:
        self._repository, self._profile, self._max_bytes = repository, profile, max_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._bytes = 0
        self.loads = Tasks()

    async def get(self, user_id: str, seq: int) -> tuple[WorkingSet, int]:
        """The user's memories, with every change seen so far and at least those up to `seq`."""
        entry = self._entries.get(user_id) or self._entries.setdefault(
            user_id, _Entry(WorkingSet(self._profile))
        )
        self._entries.move_to_end(user_id)
        metrics.CACHE_READS.labels("hit" if entry.loaded else "miss").inc()
        if entry.is_current(seq):
            return entry.memories, entry.seq
        # A load that outlasts its query goes on, or a large user might never be answered.
        if error := await asyncio.shield(self.loads.start(self._refresh(user_id, entry, seq))):
            raise error
        return entry.memories, entry.seq

    def observe(self, change: Change) -> None:
        """Events carry no vector, and may repeat: in any doubt the store is asked at the next query."""
        data = change.data
        if not (entry := self._entries.get(data.user_id)):
            return
        if change.verb == "erased":
            self._drop(data.user_id)
        elif data.memory_id:
            known, new = entry.memories.get(data.memory_id), data.memory
            in_order = not entry.lock.locked() and data.seq > entry.seq
            if (
                known
                and new
                and in_order
                and data.reason != REEMBEDDED
                and new.seq > known.seq
                and embedded_text(new) == embedded_text(known)
            ):
                entry.memories.update(new)
            else:
                entry.dirty.add(data.memory_id)
                if known and not new:
                    entry.memories.remove([known.id])
        entry.seq = max(entry.seq, data.seq)
        entry.advanced.set()

    async def _refresh(self, user_id: str, entry: _Entry, seq: int) -> EbbingError | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_PATIENCE_SECONDS):
                while entry.loaded and entry.seq < seq:
                    entry.advanced.clear()
                    await entry.advanced.wait()
        async with entry.lock:
            dirty, entry.dirty = entry.dirty, set()
            try:
                if not entry.loaded or entry.seq < seq or self._entries.get(user_id) is not entry:
                    await self._load(user_id, entry, seq)
                elif dirty:
                    found = await self._repository.get(user_id, dirty)
                    entry.memories.remove(dirty - found.memories.keys())
                    _fill(entry.memories, found, found.memories)
            except EbbingError as error:
                entry.dirty |= dirty
                return error
            finally:
                self._account(user_id, entry)
        return None

    async def _load(self, user_id: str, entry: _Entry, seq: int) -> None:
        decision = await self._repository.last_decision(user_id)
        memories, found = WorkingSet(self._profile), await self._repository.memories(user_id)
        for keys in chunks(list(found.memories), DECODED_AT_ONCE):
            _fill(memories, found, keys)
            await asyncio.sleep(0)
        # Of a decision still in progress, only what the asker has seen published is sure to be stored.
        stored = min(seq, decision.ledger.seq) if decision.at else decision.ledger.seq
        entry.memories, entry.loaded, entry.seq = memories, True, max(entry.seq, stored)

    def _account(self, user_id: str, entry: _Entry) -> None:
        if self._entries.get(user_id) is entry:
            size = entry.memories.nbytes + _ENTRY_BYTES
            self._bytes, entry.size = self._bytes + size - entry.size, size
            if size > self._max_bytes:  # it will never fit, and must not push everyone else out
                self._drop(user_id)
        while self._bytes > self._max_bytes:
            self._drop(next(iter(self._entries)))
        metrics.CACHE_BYTES.set(self._bytes)

    def _drop(self, user_id: str) -> None:
        self._bytes -= self._entries.pop(user_id).size
