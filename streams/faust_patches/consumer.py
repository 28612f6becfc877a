"""Faust's Kafka driver.

As shipped, Faust commits past events still in flight, acks an event whose agent raised or that it skipped
in a rebalance, drops fetched records in recovery, and delivers aborted transactions. So its acks are
ignored here: a partition is committed only as far as its records have been `finish`ed, and after every
rebalance it is read again from that commit.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, Message

from ..backpressure import partitions_with_room
from ..commit.offsets import Commits

_NO_PARTITION = TP("", -1)
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_SEEK_FAULTS = (KafkaError, TimeoutError, AssertionError)  # aiokafka asserts if the assignment changes


class _Thread(stock.AIOKafkaConsumerThread):
    positions: Mapping[TP, int] = {}
    """Where the last fetch left its partitions: past any transaction markers and aborted records."""

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        # Any other policy would step over deleted records in silence.
        consumer._auto_offset_reset = "none"
        # A partition that had been held back waits out the fetch in flight.
        consumer._fetch_max_wait_ms = 250
        return consumer

    async def _fetch_records(self, consumer: Any, active_partitions: set[TP], *args: Any, **kw: Any) -> Any:
        self.positions = {}
        records = await super()._fetch_records(consumer, active_partitions, *args, **kw)
        subscription = consumer._subscription
        states = {tp: subscription._assigned_state(tp) for tp in active_partitions & self.assignment()}
        self.positions = {tp: state.position for tp, state in states.items() if state.has_valid_position}
        return records

    async def committed(self, partitions: list[Any]) -> dict[TP, int | None]:
        fetch = self._ensure_consumer()._coordinator.fetch_committed_offsets
        found = await self.call_thread(fetch, partitions)
        return {tp: found[tp].offset if tp in found and found[tp].offset >= 0 else None for tp in partitions}

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """A failed commit only means some work done twice; stock Faust crashes on it."""
        owned = {TopicPartition(*tp): offset for tp, offset in offsets.items() if tp in self.assignment()}
        try:
            await self._ensure_consumer().commit(owned)
        except KafkaError:
            return False
        return True


class Consumer(stock.Consumer):
    app: Any
    """Our `App`, which imports this."""
    _thread: _Thread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.commits = Commits()
        self._rebalances = 0
        self._assigned_after: int | None = None
        self._settled_after: int | None = None
        self._rewound_after: int | None = None
        super().__init__(*args, **kwargs)

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    @property
    def assigned(self) -> bool:
        """No rebalance has begun since the last assignment."""
        return self._assigned_after == self._rebalances

    @property
    def delivering(self) -> bool:
        return self._rewound_after == self._rebalances

    def as_message(self, record: Any) -> Message:
        """For a record that plain aiokafka has read."""
        return self._to_message(TP(record.topic, record.partition), record)

    def lag(self) -> Counter[str]:
        """What has not been fetched yet is counted in offsets, up to the first open transaction."""
        lag: Counter[str] = Counter()
        for tp in self.sources() if self.delivering else ():
            progress = self.commits.progress[tp]
            end = self._thread._ensure_consumer().last_stable_offset(tp) or 0
            lag[tp.topic] += progress.records + max(end - (progress.next_offset or 0), 0)
        return lag

    def sources(self) -> list[TP]:
        return [tp for tp in self.assignment() if not self._is_changelog_tp(tp)]

    async def stop_delivering(self) -> None:
        self._rebalances += 1
        await self.app.owner.release()

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.stop_delivering()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.stop_delivering()
        self.commits.reset()
        self._assigned_after = self._rebalances
        self.app.owner.assign(set(assigned))
        await super().on_partitions_assigned(assigned, generation_id)

    def settle(self) -> None:
        self._settled_after = self._rebalances

    async def perform_seek(self) -> None:
        """`_rewind` does this. Faust would not seek back on a partition that has no commit yet."""

    async def _rewind(self) -> None:
        rebalances = self._rebalances
        try:
            if sources := [TopicPartition(*tp) for tp in self.sources()]:
                await self._resume(await self._thread.committed(sources), rebalances)
                if self.app.live_seconds:
                    await self._leap(sources, self.app.live_seconds, rebalances)
        except _SEEK_FAULTS:
            await self.sleep(_RETRY_SECONDS)
        else:
            self._rewound_after = rebalances

    async def _resume(self, wanted: Mapping[TP, int | None], rebalances: int, missing: bool = False) -> None:
        """Go to these offsets, or to the partition's start if they lie before it or are known to be `missing`."""
        starts = await self._thread.earliest_offsets(*wanted)
        offsets = {tp: start if missing else max(wanted[tp] or 0, start) for tp, start in starts.items()}
        await self._thread.seek_wait(offsets)
        for tp, offset in offsets.items() if rebalances == self._rebalances else ():
            self.app.owner.resume(TP(*tp), wanted[tp], starts[tp])
            self.commits.progress[TP(*tp)].next_offset = offset

    async def _leap(self, sources: list[Any], live_seconds: float, rebalances: int) -> None:
        """Go straight to the live records, and leave the older ones to the app, commit held back."""
        thread, since = self._thread, int((time.time() - live_seconds) * 1000)
        ends = await thread.highwaters(*sources)
        firsts = await thread.call_thread(
            thread._ensure_consumer().offsets_for_times, dict.fromkeys(sources, since)
        )
        stale = {
            tp: range(await thread.position(tp) or 0, firsts[tp].offset if firsts[tp] else ends[tp])
            for tp in sources
        }
        stale = {TP(*tp): offsets for tp, offsets in stale.items() if offsets}
        await thread.seek_wait({TopicPartition(*tp): offsets.stop for tp, offsets in stale.items()})
        if stale and rebalances == self._rebalances:
            for tp, offsets in stale.items():
                self.commits.progress[tp].hold(offsets)
            self.app.catch_up(stale)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        if self._settled_after == self._rebalances and not self.delivering and self.app.owner.prepared:
            await self._rewind()
        rebalances, delivering = self._rebalances, self.delivering
        self._thread.positions = {}
        async for tp, message in super().getmany(timeout):
            if delivering and rebalances == self._rebalances:
                self.commits.progress[tp].deliver(
                    message.offset, len(message.value or b""), message.timestamp
                )
                yield tp, message
        if delivering and rebalances == self._rebalances and not self.should_stop:
            for tp, position in self._thread.positions.items():
                self.commits.progress[tp].next_offset = position

    async def wait_first(self, *work: Any, timeout: Any = None) -> Any:
        """Faust queues each record in a task of its own, racing a rebalance: several turns of a busy loop each.

        While we deliver, queueing cannot block, because backpressure stops us before the queue is full.
        """
        if not self.delivering or len(work) != 2:
            return await super().wait_first(*work, timeout=timeout)
        queueing, rebalance = work
        rebalance.close()
        return await queueing

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        readable = (active_partitions or ()) if self.delivering else ()
        wanted, rebalances = partitions_with_room(readable, self.commits.bytes_by_topic()), self._rebalances
        try:
            # Polling goes on even so, or the group would take us for dead. An empty set would mean all.
            return await super()._getmany(
                wanted or {_NO_PARTITION}, timeout if wanted == active_partitions else _POLL_SECONDS
            )
        except OffsetOutOfRangeError as error:
            try:
                await self._resume(error.args[0], rebalances, missing=True)
            except _SEEK_FAULTS:  # the next fetch fails in the same way
                await self.sleep(_RETRY_SECONDS)
        except NoOffsetForPartitionError:
            pass  # the poll has outlived its assignment, and a rewind follows
        return {}

    def _filter_tps_with_pending_acks(self, topics: Any = None) -> Iterator[TP]:
        self._acked.clear()
        self._acked_index.clear()
        return iter(list(self.commits.progress))

    def _filter_committable_offsets(self, tps: Iterable[TP]) -> dict[TP, int]:
        return self.commits.due(tps)

    async def _commit_offsets(self, offsets: Mapping[TP, int], start_new_transaction: bool = True) -> bool:
        if committed := await super()._commit_offsets(offsets, start_new_transaction):
            self.commits.committed.update(offsets)
        return bool(committed)

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        """Gaps in the offsets need no tracking when only delivered records count."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """It only logs, but its assertion crashes the app while an offset is being reset."""


class Transport(stock.Transport):
    Consumer = Consumer
