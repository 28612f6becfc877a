"""What the apps in `apps/` have in common: a Faust app with its own consumer group, and its work in flight."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

import faust
from faust.types import TP

from ebbing.agents import Tasks, UserQueues, patiently

from .admission import Admission
from .backpressure import MOST_CATCH_UP_RECORDS, STREAM_BUFFER_RECORDS
from .commit.delivery import Delivery
from .expiry import Expiry
from .faust_patches import App
from .kafka.connection import Connection
from .kafka.outbox import KafkaOutbox
from .kafka.reader import Reader
from .kafka.replying import Replier
from .parking import Parking
from .topics import Topics

T = TypeVar("T")
AS_BYTES: dict[str, Any] = {"key_type": bytes, "value_type": bytes, "allow_empty": True}
"""For `app.topic`. Agents decode for themselves, so that an unreadable record becomes a dead letter."""
_REBALANCE_GRACE_SECONDS = 2


def _credentials(connection: Connection) -> Any:
    if connection.tokens:
        return faust.OAuthCredentials(oauth_cb=connection.tokens, ssl_context=connection.tls)
    if connection.username:
        return faust.SASLCredentials(
            username=connection.username,
            password=connection.password,
            mechanism=connection.mechanism,
            ssl_context=connection.tls,
        )
    return connection.tls and faust.SSLCredentials(connection.tls)


class Role:
    """Build it inside the running loop."""

    def __init__(
        self,
        name: str,
        connection: Connection,
        topics: Topics,
        outbox: KafkaOutbox,
        replier: Replier,
        scratch: Path,
    ) -> None:
        self.name, self.connection = name, connection
        self.topics, self.outbox, self.replier = topics, outbox, replier
        self.tasks = Tasks()
        self.admission = Admission(topics, outbox, replier, self.tasks)
        self.grace: float = _REBALANCE_GRACE_SECONDS
        self.on_release: list[Callable[[], None]] = []
        self.on_assign: list[Callable[[set[TP]], None]] = []
        """Each gets the whole new assignment after a rebalance, before any record of it is delivered."""
        self.progressed_at = 0.0
        """When a preparation last got further, by `time.monotonic`. Until it ends, that counts as not stuck."""
        self._preparations: list[asyncio.Task[None]] = []
        self._expiry = Expiry(topics, outbox, self.tasks)
        self.app = App(
            topics[name],
            broker=[f"kafka://{server}" for server in connection.servers],
            broker_credentials=_credentials(connection),
            broker_client_id="ebbing",
            broker_session_timeout=10,
            broker_heartbeat_interval=1,
            broker_commit_interval=1,
            broker_max_poll_records=1_000,
            datadir=scratch / name,
            key_serializer="raw",
            value_serializer="raw",
            stream_buffer_maxsize=STREAM_BUFFER_RECORDS,
            stream_wait_empty=True,
            table_standby_replicas=1,  # any number but 0 selects the assignor that keeps topics co-partitioned
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.app.owner = self

    async def release(self) -> None:
        for callback in self.on_release:
            callback()
        while self._preparations:
            self._preparations.pop().cancel()
        await self.tasks.stop(self.grace)

    def assign(self, partitions: set[TP]) -> None:
        for callback in self.on_assign:
            callback(partitions)

    def prepare(self, work: Coroutine[Any, Any, None]) -> None:
        """For `on_assign`: no record is delivered until `work` is done. The next rebalance cancels it."""
        self._preparations.append(self.tasks.start(work))

    @property
    def prepared(self) -> bool:
        return all(task.done() and not (task.cancelled() or task.exception()) for task in self._preparations)

    def resume(self, partition: TP, offset: int | None, start: int) -> None:
        self._expiry.check(partition, offset, start, self.app.consumer.commits.progress[partition])

    async def deliveries(self, stream: faust.StreamT[bytes]) -> AsyncIterator[Delivery]:
        """Use it in place of `stream.events()`: a record is committed only after its `finish`.

        The loop's body must start the record's work without awaiting it, or a rebalance could come between.
        """
        async for message in self.app.messages(stream):
            yield Delivery(message, self.app.consumer.commits.finish)

    def user_queues(
        self,
        handle: Callable[[Sequence[T]], Awaitable[None]],
        width: int,
        batch: int = 50,
        *,
        reread: Callable[[Delivery], T] | None = None,
    ) -> Callable[[str, T, Delivery], None]:
        """Returns a function that puts an item in a user's queue, and finishes its record once it is handled.

        With `reread`, which makes the item from its record again, a user's backlog waits in Kafka, not in RAM.
        """

        async def handle_and_finish(batch: Sequence[tuple[T, Delivery]]) -> None:
            await handle([item for item, _ in batch])
            for _, delivery in batch:
                delivery.finish()

        queues = UserQueues(handle_and_finish, self.tasks, width=width, batch=batch)
        self.on_release.append(queues.abandon)

        def submit(user_id: str, item: T, delivery: Delivery) -> None:
            queues.submit(user_id, (item, delivery))

        if reread is None:
            return submit

        def resubmit(user_id: str, delivery: Delivery) -> None:
            with self.admission.dead_letter_on_error(delivery):
                submit(user_id, reread(delivery), delivery)

        parking = Parking(self.app, self.connection, self.tasks, self._expiry, resubmit)
        self.on_release.append(parking.abandon)

        def submit_or_park(user_id: str, item: T, delivery: Delivery) -> None:
            if admitted := parking.admit(user_id, delivery):
                submit(user_id, item, admitted)

        return submit_or_park

    def divert_backlog(self, take: Callable[[Delivery], None], *, older_than: float) -> None:
        """Gives up order. After an outage the stream skips to the live records, and `take` gets the older ones."""
        self.app.live_seconds = older_than
        self.app.catch_up = lambda ranges: self.tasks.start(patiently(self._catch_up, take, ranges))

    async def _catch_up(self, take: Callable[[Delivery], None], ranges: dict[TP, range]) -> None:
        consumer, slots = self.app.consumer, asyncio.Semaphore(MOST_CATCH_UP_RECORDS)
        async with Reader(self.connection, committed_only=True) as reader:
            reader.seek_ranges(ranges)
            async for record in reader.to_end():
                await slots.acquire()
                take(Delivery(consumer.as_message(record), lambda _: slots.release()))
        for _ in range(MOST_CATCH_UP_RECORDS):
            await slots.acquire()
        for partition, offsets in ranges.items():
            consumer.commits.progress[partition].finish(offsets.start)
