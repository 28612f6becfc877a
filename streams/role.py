"""One role's Faust app: its own consumer group, and the work that it has in flight."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import faust
from faust.types import TP, Message

from ebbing.agents import Outbox, Tasks, UserQueues, explained, patiently, wall_clock
from ebbing.schemas import MAX_RECORD_BYTES, DeadLetter, Invalid, Origin, decode

from .faust_patches import App
from .kafka.connection import Connection
from .kafka.reader import Reader
from .topics import ORIGIN_HEADER, Topics

T = TypeVar("T")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_REBALANCE_GRACE_SECONDS = 2
_CATCH_UP_WIDTH = 16


@dataclass
class Delivery:
    """A record that must end in `Role.finish`, or its partition is never committed past it."""

    message: Message
    on_finish: Callable[[Message], None]

    @property
    def value(self) -> bytes | None:
        return self.message.value

    @cached_property
    def origin(self) -> Origin:
        """A retry keeps its first origin, so that an erase still covers it."""
        with suppress(Invalid):
            if first := self.headers.get(ORIGIN_HEADER):
                return decode(Origin, first)
        return Origin(topic=self.message.topic, partition=self.message.partition, offset=self.message.offset)

    @cached_property
    def headers(self) -> dict[str, bytes]:
        return dict(self.message.headers or ())

    @property
    def received(self) -> datetime:
        """The broker's timestamp. On another's topic it may be the producer's, or missing."""
        now = wall_clock()
        stamp = self.message.timestamp
        return datetime.fromtimestamp(stamp, UTC) if stamp and 0 < stamp < now.timestamp() else now

    @property
    def traceparent(self) -> str | None:
        match = _TRACEPARENT.fullmatch(self.headers.get("traceparent") or b"")
        return match[0].decode() if match else None

    def dead_letter(self, cause: str) -> DeadLetter:
        letter, raw = DeadLetter(cause=cause, origin=self.origin, at=wall_clock()), self.value
        if raw is None or len(raw) > MAX_RECORD_BYTES // 8:  # escaping can make it six times as long
            return letter
        try:
            return letter.changed(record=raw.decode())
        except UnicodeDecodeError:
            return letter.changed(record=base64.b64encode(raw).decode(), encoding="base64")


Take = Callable[[Delivery], None]


def _credentials(connection: Connection) -> Any:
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
        self, name: str, connection: Connection, topics: Topics, outbox: Outbox, scratch: Path
    ) -> None:
        self.name, self._connection, self._outbox = name, connection, outbox
        self.tasks = Tasks()
        self.grace: float = _REBALANCE_GRACE_SECONDS
        self.on_release: list[Callable[[], None]] = []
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
            stream_buffer_maxsize=1_000_000,
            stream_wait_empty=True,
            table_standby_replicas=1,  # any number but 0 selects the assignor that keeps topics co-partitioned
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.app.release = self._release

    async def _release(self) -> None:
        for callback in self.on_release:
            callback()
        await self.tasks.stop(self.grace)

    def finish(self, delivery: Delivery) -> None:
        delivery.on_finish(delivery.message)

    async def set_aside(self, delivery: Delivery, cause: str) -> None:
        await patiently(self._outbox.dead_letter, delivery.dead_letter(cause))
        self.finish(delivery)

    def lanes(
        self, handle: Callable[[Sequence[T]], Awaitable[None]], width: int, batch: int = 50
    ) -> Callable[[str, T, Delivery], None]:
        """Returns a function that puts an item in a user's lane, and finishes its record once it is handled."""

        async def handle_and_finish(batch: Sequence[tuple[T, Delivery]]) -> None:
            await handle([item for item, _ in batch])
            for _, delivery in batch:
                self.finish(delivery)

        lanes = UserQueues(handle_and_finish, self.tasks, width=width, batch=batch)
        self.on_release.append(lanes.abandon)
        return lambda user_id, item, delivery: lanes.submit(user_id, (item, delivery))

    def agent(self, *topics: str, live_seconds: float | None = None) -> Callable[[Take], None]:
        """Makes a Faust agent of a function that starts a record's work without waiting for it.

        With `live_seconds` order is given up: after an outage, older records are fed in beside the live ones.
        """

        def register(take: Take) -> None:
            async def agent(stream: faust.StreamT[bytes]) -> None:
                async for event in stream.events():
                    self._deliver(take, event.message)
                    # A stream yields one event a turn of the loop. When that is busy, lanes would never fill.
                    queue = stream.channel.queue  # type: ignore[attr-defined]
                    while not (self.app.tables or queue.empty()):
                        self._deliver(take, queue.get_nowait().message)

            source = self.app.topic(*topics, key_type=bytes, value_type=bytes, allow_empty=True)
            self.app.agent(source, name=f"{self.name}.{take.__name__}")(agent)
            self.app.live_seconds = live_seconds
            self.app.catch_up = lambda ranges: self.tasks.start(patiently(self._catch_up, take, ranges))

        return register

    def _deliver(self, take: Take, message: Message) -> None:
        consumer = self.app.consumer
        if consumer.delivering and message.generation_id == self.app.consumer_generation_id:
            self._take(take, Delivery(message, consumer.finish))

    async def _catch_up(self, take: Take, ranges: dict[TP, range]) -> None:
        consumer, slots = self.app.consumer, asyncio.Semaphore(_CATCH_UP_WIDTH)
        async with Reader(self._connection, committed_only=True) as reader:
            reader.seek_ranges(ranges)
            async for record in reader.to_end():
                await slots.acquire()
                message = consumer._to_message(TP(record.topic, record.partition), record)
                self._take(take, Delivery(message, lambda _: slots.release()))
        for _ in range(_CATCH_UP_WIDTH):
            await slots.acquire()
        consumer.caught_up(ranges)

    def _take(self, take: Take, delivery: Delivery) -> None:
        try:
            take(delivery)
        except Exception as error:  # noqa: BLE001 - an unreadable record, whatever the cause, must not stop the stream
            self.tasks.start(self.set_aside(delivery, explained(error)))
