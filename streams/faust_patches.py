"""Faust's Kafka driver, made to lose nothing. All use of Faust's private API is here, hence the exact pin.

As shipped, Faust commits past events still in flight, acks an event whose agent raised or that it skipped
in a rebalance, drops fetched records in recovery, and delivers aborted transactions. So its acks are
ignored here: a partition is committed only as far as its records have been `finish`ed, and after every
rebalance it is read again from that commit.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, EventT, Message

from .backpressure import partitions_with_room
from .commit.offsets import Commits

_NO_PARTITION = TP("", -1)
_POLL_SECONDS = 0.05


class _Thread(stock.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        # A partition that had been held back waits out the fetch in flight.
        consumer._fetch_max_wait_ms = 250
        return consumer

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """A failed commit only means some work done twice; stock Faust crashes on it."""
        owned = {TopicPartition(*tp): offset for tp, offset in offsets.items() if tp in self.assignment()}
        try:
            await self._ensure_consumer().commit(owned)
        except KafkaError:
            return False
        return True


class Consumer(stock.Consumer):
    app: "App"
    _thread: _Thread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.commits = Commits()
        self._rebalances = 0
        self._settled_after: int | None = None
        self._rewound_after: int | None = None
        super().__init__(*args, **kwargs)

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    @property
    def delivering(self) -> bool:
        return self._rewound_after == self._rebalances

    def as_message(self, record: Any) -> Message:
        """For a record that plain aiokafka has read."""
        return self._to_message(TP(record.topic, record.partition), record)

    def lag(self) -> Counter[str]:
        lag: Counter[str] = Counter()
        for tp in self._sources() if self.delivering else ():
            progress, end = self.commits.progress[tp], self.highwater(tp) or 0
            lag[tp.topic] += len(progress) + max(end - (progress.next_offset or end), 0)
        return lag

    def _sources(self) -> list[TP]:
        return [tp for tp in self.assignment() if self.app.topics.acks_enabled_for(tp.topic)]

    async def stop_delivering(self) -> None:
        self._rebalances += 1
        await self.app.release()

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.stop_delivering()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.stop_delivering()
        self.commits.reset()
        await super().on_partitions_assigned(assigned, generation_id)

    def settle(self) -> None:
        self._settled_after = self._rebalances

    async def _rewind(self) -> None:
        """Faust does not seek back on a partition that has no commit yet."""
        rebalances = self._rebalances
        try:
            if sources := [TopicPartition(*tp) for tp in self._sources()]:
                await self._thread.seek_to_beginning(*sources)
                await self.perform_seek()
                if self.app.live_seconds:
                    await self._leap(sources, self.app.live_seconds, rebalances)
        except (KafkaError, TimeoutError, AssertionError):  # aiokafka asserts if the assignment changes
            await self.sleep(0.5)
        else:
            self._rewound_after = rebalances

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
                self.commits.progress[tp].hold(offsets.stop)
            self.app.catch_up(stale)

    def caught_up(self, partitions: Iterable[TP]) -> None:
        for tp in partitions:
            self.commits.progress[tp].release()

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        if self._settled_after == self._rebalances and not self.delivering:
            await self._rewind()
        rebalances, is_source = self._rebalances, self.app.topics.acks_enabled_for
        delivering = self.delivering
        async for tp, message in super().getmany(timeout if delivering else _POLL_SECONDS):
            if is_source(tp.topic):
                if not delivering or rebalances != self._rebalances:
                    continue
                self.commits.progress[tp].deliver(message.offset, len(message.value or b""))
            yield tp, message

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
        wanted = partitions_with_room(active_partitions or (), self.commits.bytes_by_topic())
        # Polling goes on even so, or the group would take us for dead. An empty set would mean all.
        return await super()._getmany(
            wanted or {_NO_PARTITION}, timeout if wanted == active_partitions else _POLL_SECONDS
        )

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


class _Transport(stock.Transport):
    Consumer = Consumer


class App(faust.App):
    consumer: Consumer
    release: Callable[[], Awaitable[None]]
    """Finishes or gives up the work in flight. It must be quick: a rebalance waits for it."""

    live_seconds: float | None = None
    """If set, older records that are waiting go to `catch_up`, so that they do not delay the live ones."""
    catch_up: Callable[[dict[TP, range]], object]

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        self.consumer.settle()

    async def messages(self, stream: faust.StreamT[bytes]) -> AsyncIterator[Message]:
        """A stream's records, without those that a rebalance will deliver again.

        A stream yields one event a turn of the loop. When that is busy, batches would never fill, so all
        that waits is taken at once. Not so with a table, which needs each record to be the current event.
        """
        async for event in stream.events():
            if self._is_current(event.message):
                yield event.message
            queue = stream.channel.queue  # type: ignore[attr-defined]
            while not (self.tables or queue.empty()):
                if self._is_current(message := queue.get_nowait().message):
                    yield message

    def _is_current(self, message: Message) -> bool:
        return self.consumer.delivering and message.generation_id == self.consumer_generation_id

    @property
    def fault(self) -> BaseException | None:
        """After any of these, stock Faust stays alive and consumes nothing."""
        thread = self.consumer._thread
        group = thread._consumer and thread._consumer._coordinator
        return self.crash_reason or thread.crash_reason or getattr(group, "_pending_exception", None)


def expire_recovered_key(table: Any, event: EventT[Any]) -> None:
    """Faust sets no expiry on the keys that a windowed table recovers from its changelog."""
    table._maybe_set_key_ttl(table._to_key(event.key), event.message.partition)
