"""Keeps one user's backlog from filling the RAM that all share: it waits in Kafka, and is read again in turn."""

import asyncio
from array import array
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from faust.types import TP, Message

from ebbing.agents import Tasks, patiently

from .backpressure import MOST_BYTES_PER_USER, parked_run_bytes, unfinished_record_bytes
from .commit.delivery import Delivery
from .commit.offsets import Progress
from .expiry import Expiry
from .faust_patches import App
from .kafka.connection import Connection
from .kafka.fetching import Fetcher

_RUN_RECORDS = 50
_RUN_BYTES = MOST_BYTES_PER_USER // 2  # so that one run can be read while another is worked on


def _ram(message: Message) -> int:
    return unfinished_record_bytes(len(message.value or b""))


class _Run:
    """Some parked records of one user and partition. The first holds the commit until all have finished."""

    __slots__ = ("_progress", "_unfinished", "offsets", "partition", "ram")

    def __init__(self, partition: TP, progress: Progress) -> None:
        self.partition, self._progress = partition, progress
        self.offsets = array("q")
        self.ram = 0
        """What they will take once they are read."""
        self._unfinished = 0

    def has_room_for(self, message: Message) -> bool:
        return len(self.offsets) < _RUN_RECORDS and self.ram + _ram(message) <= _RUN_BYTES

    def add(self, message: Message) -> None:
        if self.offsets:
            self._progress.finish(message.offset)
        self.offsets.append(message.offset)
        self.ram += _ram(message)
        self._unfinished += 1
        self._progress.stand_for(self.offsets[0], self._unfinished, parked_run_bytes(self._unfinished))

    def weigh(self) -> None:
        """From when it is read, it counts in full towards its topic's limit."""
        self._progress.stand_for(self.offsets[0], self._unfinished, self.ram)

    def finish(self, records: int) -> None:
        self._unfinished -= records
        if self._unfinished:
            self.weigh()
        else:
            self._progress.finish(self.offsets[0])


@dataclass(slots=True)
class _Backlog:
    """While it has runs, some record of it is in RAM or it is due to be refilled."""

    user_id: str
    ram: int = 0
    runs: deque[_Run] = field(default_factory=deque)
    growing: dict[TP, _Run] = field(default_factory=dict)

    def has_room_for(self, ram: int) -> bool:
        return not self.ram or self.ram + ram <= MOST_BYTES_PER_USER

    @property
    def can_refill(self) -> bool:
        return bool(self.runs) and self.has_room_for(self.runs[0].ram)


class Parking:
    """`resubmit` gets a user's parked records, each partition's in order, as the earlier ones finish."""

    def __init__(
        self,
        app: App,
        connection: Connection,
        tasks: Tasks,
        expiry: Expiry,
        resubmit: Callable[[str, Delivery], None],
    ) -> None:
        self._app, self._connection, self._tasks = app, connection, tasks
        self._expiry, self._resubmit = expiry, resubmit
        self._backlogs: dict[str, _Backlog] = {}
        self._runs = 0
        self._due: asyncio.Queue[_Backlog] = asyncio.Queue()
        self._refilling: asyncio.Task[None] | None = None

    def admit(self, user_id: str, delivery: Delivery) -> Delivery | None:
        """The delivery to work on now, or None if it has been parked."""
        if (backlog := self._backlogs.get(user_id)) is None:
            backlog = self._backlogs[user_id] = _Backlog(user_id)
        if not backlog.runs and backlog.has_room_for(_ram(delivery.message)):
            return self._in_ram(backlog, delivery.message, delivery.finish)
        self._park(backlog, delivery.message)
        return None

    def abandon(self) -> None:
        """The commit has not passed what is parked, so the next owner gets it."""
        if self._refilling:
            self._refilling.cancel()
        self._backlogs, self._runs, self._due, self._refilling = {}, 0, asyncio.Queue(), None

    def _in_ram(self, backlog: _Backlog, message: Message, finish: Callable[[], None]) -> Delivery:
        def finished(message: Message) -> None:
            finish()
            backlog.ram -= _ram(message)
            self._review(backlog)

        backlog.ram += _ram(message)
        return Delivery(message, finished)

    def _review(self, backlog: _Backlog) -> None:
        if self._backlogs.get(backlog.user_id) is not backlog:
            return
        if backlog.can_refill:
            self._due.put_nowait(backlog)
        elif not backlog.ram:
            del self._backlogs[backlog.user_id]

    def _park(self, backlog: _Backlog, message: Message) -> None:
        run = backlog.growing.get(message.tp)
        if not (run and run.has_room_for(message)):
            run = _Run(message.tp, self._app.consumer.commits.progress[message.tp])
            backlog.growing[message.tp] = run
            backlog.runs.append(run)
            self._runs += 1
        run.add(message)
        self._refilling = self._refilling or self._tasks.start(self._refill_all())

    async def _refill_all(self) -> None:
        """The connection is kept for as long as anything is parked."""
        fetcher = await patiently(Fetcher(self._connection).__aenter__)
        try:
            while self._runs:
                await self._refill(await self._due.get(), fetcher)
            self._refilling = None
        finally:
            await fetcher.__aexit__()

    async def _refill(self, backlog: _Backlog, fetcher: Fetcher) -> None:
        lost: dict[TP, list[tuple[_Run, list[int]]]] = defaultdict(list)
        while backlog.can_refill:
            run = backlog.runs[0]
            if missing := await self._unpark(backlog, run, fetcher):
                lost[run.partition].append((run, missing))
        for partition, losses in lost.items():
            offsets = [offset for _, missing in losses for offset in missing]
            self._expiry.report(partition, offsets, backlog.user_id, partial(_write_off, losses))
        self._review(backlog)

    async def _unpark(self, backlog: _Backlog, run: _Run, fetcher: Fetcher) -> list[int]:
        """Returns the offsets that Kafka no longer has."""
        if backlog.growing.get(run.partition) is run:
            del backlog.growing[run.partition]
        records = await patiently(fetcher.records_at, run.partition, run.offsets)
        backlog.runs.popleft()  # only now, or a new record could overtake these
        self._runs -= 1
        run.weigh()
        for message in map(self._app.consumer.as_message, records):
            self._resubmit(backlog.user_id, self._in_ram(backlog, message, partial(run.finish, 1)))
        return sorted(set(run.offsets) - {record.offset for record in records})


def _write_off(losses: list[tuple[_Run, list[int]]]) -> None:
    for run, missing in losses:
        run.finish(len(missing))
