"""`hits` -> reinforce, which counts them in a windowed table -> `commands.urgent`."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import faust
from faust.types import TP

from ebbing.agents import Tally, count, patiently
from ebbing.schemas import Hit, Reinforce, decode

from ..faust_patches import RestorableTable
from ..kafka.fetching import Fetcher
from ..role import AS_BYTES, Role

_WINDOWS_KEPT = 2
_HARDENING_PAUSE_SECONDS = 0.5


def define_reinforce(role: Role, partitions: int, window_seconds: int) -> None:
    app = role.app
    hits_topic = app.topic(role.topics["hits"], **AS_BYTES)
    table = HitTable(role, partitions, window_seconds)

    async def ask(commands: Sequence[Reinforce]) -> None:
        await patiently(role.outbox.command, commands)
        await asyncio.sleep(_HARDENING_PAUSE_SECONDS)  # a busy user's next hits then share one write

    enqueue = role.user_queues(ask, width=1, batch=10_000)

    @app.agent(hits_topic)
    async def hits(stream: faust.StreamT[bytes]) -> None:
        async for delivery in role.deliveries(stream):
            with role.admission.dead_letter_on_error(delivery):
                if command := count(table, decode(Hit, delivery.value), delivery.origin.offset):
                    enqueue("", command, delivery)  # one queue for all users
                else:
                    delivery.finish()


class HitTable:
    """The window of the event in hand. Faust allows writes only from an agent's own loop."""

    def __init__(self, role: Role, partitions: int, window_seconds: int) -> None:
        self._role = role
        self._table = RestorableTable(role.app, name="hits", partitions=partitions, default=lambda: None)
        self._windows: Any = self._table.tumbling(window_seconds, expires=_WINDOWS_KEPT * window_seconds)
        self._restored_to: dict[int, int] = {}
        role.app.tables.add(self._table)
        role.on_assign.append(self._take_over)

    def _take_over(self, assignment: set[TP]) -> None:
        owned = [tp.partition for tp in assignment if tp.topic == self._role.topics["hits"]]
        self._restored_to = {partition: self._restored_to.get(partition, 0) for partition in owned}
        self._table.keep_only(owned)
        self._role.prepare(patiently(self._restore))

    async def _restore(self) -> None:
        """All of the kept windows, however long: an erase can only drop the tallies that the table has."""
        async with Fetcher(self._role.connection) as fetcher:
            for partition in self._restored_to:
                await self._restore_partition(partition, fetcher)

    async def _restore_partition(self, partition: int, fetcher: Fetcher) -> None:
        changelog = (self._role.topics.hit_table, partition)
        kept = await fetcher.span(changelog, self._table.kept_since)
        unread = range(max(kept.start, self._restored_to[partition]), kept.stop)
        latest: dict[bytes, bytes | None] = {}  # parsing costs more than reading, so it is done once a key
        async for batch in fetcher.batches(changelog, unread):
            latest.update((record.key, record.value) for record in batch)
            self._role.progressed_at = time.monotonic()
        await self._table.load(partition, latest)
        self._restored_to[partition] = kept.stop

    def get(self, owner: str, memory_id: str) -> Tally | None:
        tally: Tally | None = self._windows[owner, memory_id].current()
        return tally

    def set(self, owner: str, memory_id: str, tally: Tally) -> None:
        self._windows[owner, memory_id] = tally

    def drop(self, owner: str) -> None:
        for key in [key for key in self._table if key[0][0] == owner]:
            del self._table[key]
