"""How far each partition may be committed."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from faust.types import TP, Message

from ..backpressure import FINISHED_RECORD_BYTES, unfinished_record_bytes


class Progress:
    """Records finish in any order. The commit stops at the first that has not."""

    def __init__(self) -> None:
        self._delivered: deque[int] = deque()
        self._unfinished: dict[int, int] = {}
        self._unfinished_bytes = 0
        self._held = -1
        self.committable: int | None = None
        self.next_offset: int | None = None

    def __len__(self) -> int:
        return len(self._unfinished)

    @property
    def bytes(self) -> int:
        """Roughly the RAM that the work in flight takes."""
        return self._unfinished_bytes + FINISHED_RECORD_BYTES * len(self._delivered)

    def deliver(self, offset: int, size: int) -> None:
        self._delivered.append(offset)
        self._unfinished[offset] = unfinished_record_bytes(size)
        self._unfinished_bytes += self._unfinished[offset]
        self.next_offset = offset + 1

    def hold(self, offset: int) -> None:
        """What lies before `offset` is being read elsewhere, and counts as unfinished until `release`."""
        self._held = offset - 1
        self.deliver(self._held, 0)

    def release(self) -> None:
        self.finish(self._held)

    def finish(self, offset: int) -> None:
        self._unfinished_bytes -= self._unfinished.pop(offset, 0)
        while self._delivered and self._delivered[0] not in self._unfinished:
            self.committable = self._delivered.popleft() + 1


class Commits:
    """The progress of every partition that one app owns, and what it has committed."""

    def __init__(self) -> None:
        self.progress: dict[TP, Progress] = defaultdict(Progress)
        self.committed: dict[TP, int] = {}

    def finish(self, message: Message) -> None:
        if (progress := self.progress.get(message.tp)) is not None:
            progress.finish(message.offset)

    def due(self, partitions: Iterable[TP]) -> dict[TP, int]:
        """The offsets to commit now."""
        offsets = {tp: self.progress[tp].committable for tp in partitions}
        return {tp: offset for tp, offset in offsets.items() if offset and offset != self.committed.get(tp)}

    def reset(self) -> None:
        """What was finished under an old assignment must not be committed over another owner's progress."""
        self.progress.clear()
        self.committed.clear()

    def bytes_by_topic(self) -> Counter[str]:
        held: Counter[str] = Counter()
        for tp, progress in self.progress.items():
            held[tp.topic] += progress.bytes
        return held
