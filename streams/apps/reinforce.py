"""`hits` -> reinforce, which counts them in a windowed table -> `commands.urgent`."""

import asyncio
from collections.abc import Sequence
from typing import Any

import faust

from ebbing.agents import Tally, count, patiently
from ebbing.schemas import Hit, Reinforce, decode

from ..faust_patches import expire_recovered_key
from ..role import AS_BYTES, Role

_WINDOWS_KEPT = 2
_HARDENING_PAUSE_SECONDS = 0.5


def define_reinforce(role: Role, partitions: int, window_seconds: int) -> None:
    app = role.app
    hits_topic = app.topic(role.topics["hits"], **AS_BYTES)
    table = HitTable(app, partitions, window_seconds)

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

    def __init__(self, app: faust.App, partitions: int, window_seconds: int) -> None:
        self._table: Any = app.Table(
            "hits",
            partitions=partitions,
            default=lambda: None,
            on_changelog_event=self._let_expire,
        )
        self._windows = self._table.tumbling(window_seconds, expires=_WINDOWS_KEPT * window_seconds)

    async def _let_expire(self, event: Any) -> None:
        expire_recovered_key(self._table, event)

    def get(self, owner: str, memory_id: str) -> Tally | None:
        tally: Tally | None = self._windows[owner, memory_id].current()
        return tally

    def set(self, owner: str, memory_id: str, tally: Tally) -> None:
        self._windows[owner, memory_id] = tally

    def drop(self, owner: str) -> None:
        for key in [key for key in self._table if key[0][0] == owner]:
            del self._table[key]
