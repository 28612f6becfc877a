"""Faust's app, on our consumer and without its recovery of tables."""

from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

import faust
from faust.tables.recovery import Recovery
from faust.types import TP, Message
from mode import Service

from .consumer import Consumer, Transport


class Owner(Protocol):
    """Whoever does the work on an app's records. Each is called on the main loop."""

    async def release(self) -> None:
        """Finish or give up the work in flight. It must be quick: a rebalance waits for it."""

    def assign(self, partitions: set[TP]) -> None: ...

    @property
    def prepared(self) -> bool:
        """Whether the records of the last assignment may be delivered."""

    def resume(self, partition: TP, offset: int | None, start: int) -> None:
        """Reading was to go on at `offset`, or had never begun, and the partition now begins at `start`."""


class _Recovery(Recovery):
    """Restores nothing: a `RestorableTable` is filled by its owner.

    Faust's own reads a whole changelog, slowly, and crashes the app on a join or an outage meanwhile.
    """

    app: "App"

    @Service.task
    async def _restart_recovery(self) -> None:
        app, signal = self.app, self.signal_recovery_start
        while not await self.wait_for_stopped(signal):  # type: ignore[arg-type]
            signal.clear()
            if app.consumer.assigned and self._generation_id == app.consumer_generation_id:
                app.consumer.resume_partitions(app.consumer.sources())
                app.flow_control.resume()
                app.consumer.resume_flow()
                app.consumer.settle()
                app.on_rebalance_end()
                self.completed.set()
                await app._fetcher.maybe_start()


class App(faust.App):
    consumer: Consumer
    owner: Owner

    live_seconds: float | None = None
    """If set, older records that are waiting go to `catch_up`, so that they do not delay the live ones."""
    catch_up: Callable[[dict[TP, range]], object]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        tables: Any = self.tables
        tables._recovery = _Recovery(self, tables, beacon=tables.beacon, loop=tables.loop)

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self, loop=self.loop)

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
