"""How far each partition may be committed."""

import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from faust.types import TP, Message

from ..backpressure import unfinished_record_bytes


class _Unfinished(NamedTuple):
    records: int
    bytes: int
    since: float


class Progress:
    """Records finish in any order. The commit stops at the first that has not."""

    def __init__(self) -> None:
        self._unfinished: OrderedDict[int, _Unfinished] = OrderedDict()
        self.records = 0
        self.bytes = 0
        """Roughly the RAM that the unfinished `records` take."""
        self.next_offset: int | None = None
        """All before it has been delivered, or is no record."""

    @property
    def committable(self) -> int | None:
        return next(iter(self._unfinished), self.next_offset)

    @property
    def waited(self) -> float:
        """The age in seconds of the first unfinished record."""
        first = next(iter(self._unfinished.values()), None)
        return max(time.time() - first.since, 0) if first else 0

    def deliver(self, offset: int, size: int, timestamp: float | None = None) -> None:
        since = timestamp if timestamp and timestamp > 0 else time.time()
        self._put(offset, _Unfinished(1, unfinished_record_bytes(size), since))
        self.next_offset = offset + 1

    def hold(self, offsets: range) -> None:
        """These are dealt with elsewhere, and count as unfinished until the first of them is finished."""
        self.deliver(offsets.start, 0)
        self.next_offset = offsets.stop

    def stand_for(self, offset: int, records: int, ram: int) -> None:
        """Let an unfinished record hold the commit for later ones too, which then need no entry."""
        if entry := self._unfinished.get(offset):
            self._put(offset, _Unfinished(records, ram, entry.since))

    def finish(self, offset: int) -> None:
        self._subtract(self._unfinished.pop(offset, None))

    def _put(self, offset: int, entry: _Unfinished) -> None:
        self._subtract(self._unfinished.get(offset))
        self._unfinished[offset] = entry
        self.records += entry.records
        self.bytes += entry.bytes

    def _subtract(self, entry: _Unfinished | None) -> None:
        if entry:
            self.records -= entry.records
            self.bytes -= entry.bytes


class Commits:
    """The progress of every partition that one app owns, and what it has committed."""

    def __init__(self) -> None:
        self.progress: dict[TP, Progress] = defaultdict(Progress)
        self.committed: dict[TP, int] = {}

    def finish(self, message: Message) -> None:
        if (progress := self.progress.get(message.tp)) is not None:
            progress.finish(message.offset)

    def due(self, partitions: Iterable[TP]) -> dict[TP, int]:
        """The offsets to commit now. Even 0 says something: that the partition has been read from there."""
        offsets = {tp: self.progress[tp].committable for tp in partitions}
        return {tp: at for tp, at in offsets.items() if at is not None and at != self.committed.get(tp)}

    def reset(self) -> None:
        """What was finished under an old assignment must not be committed over another owner's progress."""
        self.progress.clear()
        self.committed.clear()

    def bytes_by_topic(self) -> Counter[str]:
        held: Counter[str] = Counter()
        for tp, progress in self.progress.items():
            held[tp.topic] += progress.bytes
        return held

    def longest_waits(self) -> dict[str, float]:
        waits: dict[str, float] = {}
        for tp, progress in self.progress.items():
            waits[tp.topic] = max(waits.get(tp.topic, 0), progress.waited)
        return waits
