"""Users' memories in RAM: bounded in bytes, loaded from the store and kept current by change events."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache

from ebbing.memory import Profile, WorkingSet, embedded_text
from ebbing.schemas import REEMBEDDED, Change, EbbingError, chunks
from ebbing.stores import DECODED_AT_ONCE, Found, View

from . import metrics
from .tasks import Tasks

_EVENT_PATIENCE_SECONDS = 0.25
_ENTRY_BYTES = 2_000
_RECENT_USERS = 20_000


@dataclass
class _Entry:
    memories: WorkingSet
    loaded: bool = False
    seq: int = 0
    """Every change up to here is in `memories`, or its id is in `dirty`."""
    dirty: dict[str, int] = field(default_factory=dict)
    """The `seq` of each memory's latest event."""
    size: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    advanced: asyncio.Event = field(default_factory=asyncio.Event)

    def is_current(self, seq: int) -> bool:
        return self.loaded and self.seq >= seq and not self.dirty and not self.lock.locked()


def _fill(memories: WorkingSet, found: Found) -> None:
    if found.memories:
        memories.put([*found.memories.values()], np.stack([*found.vectors.values()]))


class WorkingSets:
    def __init__(self, view: View, profile: Profile, max_bytes: int) -> None:
        self._view, self._profile, self._max_bytes = view, profile, max_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._bytes = 0
        # An event can arrive before its ledger, and a load in between must not miss it.
        self._latest: LRUCache[str, int] = LRUCache(_RECENT_USERS)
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
        self._latest[data.user_id] = data.seq
        if not (entry := self._entries.get(data.user_id)) or data.seq <= entry.seq:
            return
        if change.verb == "erased":
            self._drop(data.user_id)
        elif data.memory_id:
            known, new = entry.memories.get(data.memory_id), data.memory
            settled = not (entry.lock.locked() or data.memory_id in entry.dirty)
            if known and not new:
                entry.memories.remove([known.id])
            if (
                known
                and new
                and settled
                and data.reason != REEMBEDDED
                and embedded_text(new) == embedded_text(known)
            ):
                entry.memories.update(new)
            elif new or not settled:
                entry.dirty[data.memory_id] = data.seq
        entry.seq = data.seq
        entry.advanced.set()

    async def _refresh(self, user_id: str, entry: _Entry, seq: int) -> EbbingError | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_PATIENCE_SECONDS):
                while entry.loaded and entry.seq < seq:
                    entry.advanced.clear()
                    await entry.advanced.wait()
        async with entry.lock:
            dirty, entry.dirty = entry.dirty, {}
            try:
                kept = entry.loaded and entry.seq >= seq and self._entries.get(user_id) is entry
                if not (kept and await self._patch(user_id, entry, dirty)):
                    await self._load(user_id, entry, max(seq, entry.seq, self._latest.get(user_id, 0)))
            except EbbingError as error:
                entry.dirty = dirty | entry.dirty
                return error
            finally:
                self._account(user_id, entry)
        return None

    async def _patch(self, user_id: str, entry: _Entry, dirty: dict[str, int]) -> bool:
        """False unless the store gives each memory as of its event, or later."""
        found = Found.of(await self._view.lookup(user_id, list(dirty)))
        if any(key not in found.memories or found.memories[key].seq < seq for key, seq in dirty.items()):
            return False
        _fill(entry.memories, found)
        return True

    async def _load(self, user_id: str, entry: _Entry, seq: int) -> None:
        rows, seq = await self._view.memories(user_id, seq)
        memories = WorkingSet(self._profile)
        for part in chunks(rows, DECODED_AT_ONCE):
            _fill(memories, Found.of(part))
            await asyncio.sleep(0)
        entry.memories, entry.loaded, entry.seq = memories, True, max(entry.seq, seq)
        entry.dirty = {key: later for key, later in entry.dirty.items() if later > seq}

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
