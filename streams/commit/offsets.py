"""How far one partition may be committed."""

from collections import deque

_RECORD_OVERHEAD_BYTES = 2_500
_FINISHED_OVERHEAD_BYTES = 40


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
        return self._unfinished_bytes + _FINISHED_OVERHEAD_BYTES * len(self._delivered)

    def deliver(self, offset: int, size: int) -> None:
        self._delivered.append(offset)
        self._unfinished[offset] = 3 * size + _RECORD_OVERHEAD_BYTES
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
