"""A timer -> `ticks` -> evict -> `commands`.

`ticks` has one partition, so one worker of any number owns the schedule.
"""

import time
from collections.abc import Sequence

import faust

from ebbing.agents import Evict, patiently

from ..role import AS_BYTES, Role

_CATCH_UP_SECONDS = 5


def define_evict(role: Role, agent: Evict, interval: float) -> None:
    app = role.app
    ticks_topic = app.topic(role.topics["ticks"], **AS_BYTES)

    async def sweep(_: Sequence[None]) -> None:
        await patiently(agent.sweep, min(_CATCH_UP_SECONDS, interval))

    enqueue = role.user_queues(sweep, width=1)

    @app.agent(ticks_topic)
    async def ticks(stream: faust.StreamT[bytes]) -> None:
        async for delivery in role.deliveries(stream):
            enqueue("", None, delivery)

    @app.timer(interval)  # type: ignore[untyped-decorator]
    async def tick() -> None:
        if _owns_schedule(role):
            await patiently(role.outbox.tick)

    _define_keep_alive(role)


def _define_keep_alive(role: Role) -> None:
    """Kafka compacts `changes` only while something writes to it."""
    app, period, sent_at = role.app, role.topics.segment.total_seconds() / 2, 0.0

    @app.timer(min(period, 300))  # type: ignore[untyped-decorator]
    async def keep_alive() -> None:
        nonlocal sent_at
        if _owns_schedule(role) and time.time() - sent_at >= period:
            await patiently(role.outbox.keep_alive)
            sent_at = time.time()


def _owns_schedule(role: Role) -> bool:
    return role.app.consumer.delivering and bool(role.app.consumer.assignment())
