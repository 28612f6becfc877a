"""One role's Faust app: its own consumer group, and the work that it has in flight."""

import base64
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import faust
from faust.types import Message

from ebbing.agents import Lanes, Outbox, Tasks, explained, patiently, wall_clock
from ebbing.schemas import MAX_RECORD_BYTES, DeadLetter, Origin

from .connection import Connection
from .driver import App
from .topics import Topics

T = TypeVar("T")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_REBALANCE_GRACE_SECONDS = 2


@dataclass
class Delivery:
    """A record that must end in `Role.finish`, or its partition is never committed past it."""

    message: Message

    @property
    def value(self) -> bytes | None:
        return self.message.value

    @cached_property
    def origin(self) -> Origin:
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
        self.name, self._outbox = name, outbox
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
            broker_max_poll_records=200,
            datadir=scratch / name,
            key_serializer="raw",
            value_serializer="raw",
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
        self.app.consumer.finish(delivery.message)

    async def set_aside(self, delivery: Delivery, cause: str) -> None:
        await patiently(self._outbox.dead_letter, delivery.dead_letter(cause))
        self.finish(delivery)

    def lanes(
        self, handle: Callable[[Sequence[T]], Awaitable[None]], width: int
    ) -> Callable[[str, T, Delivery], None]:
        """Returns a function that puts an item in a user's lane, and finishes its record once it is handled."""

        async def handle_and_finish(batch: Sequence[tuple[T, Delivery]]) -> None:
            await handle([item for item, _ in batch])
            for _, delivery in batch:
                self.finish(delivery)

        lanes = Lanes(handle_and_finish, self.tasks, width=width)
        self.on_release.append(lanes.abandon)
        return lambda user_id, item, delivery: lanes.submit(user_id, (item, delivery))

    def agent(self, *topics: str) -> Callable[[Callable[[Delivery], None]], None]:
        """Makes a Faust agent of a function that starts a record's work without waiting for it."""

        def register(take: Callable[[Delivery], None]) -> None:
            async def agent(stream: faust.StreamT[bytes]) -> None:
                async for event in stream.events():
                    if self.app.consumer.delivering:
                        self._take(take, Delivery(event.message))

            source = self.app.topic(*topics, key_type=bytes, value_type=bytes, allow_empty=True)
            self.app.agent(source, name=f"{self.name}.{take.__name__}")(agent)

        return register

    def _take(self, take: Callable[[Delivery], None], delivery: Delivery) -> None:
        try:
            take(delivery)
        except Exception as error:  # noqa: BLE001 - an unreadable record, whatever the cause, must not stop the stream
            self.tasks.start(self.set_aside(delivery, explained(error)))
