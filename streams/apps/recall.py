"""`queries` -> recall -> replies and `hits`."""

import asyncio
import time

import faust

from ebbing.agents import Recall, patiently
from ebbing.schemas import Query, ReturnAddress, validate

from ..commit.delivery import Delivery
from ..role import AS_BYTES, Role

_REPLY_MARGIN_SECONDS = 0.05
_LIVE_QUERY_SECONDS = 5
_HIT_BEAT_SECONDS = 0.25


def define_recall(role: Role, agent: Recall) -> None:
    app = role.app
    queries_topic = app.topic(role.topics["queries"], **AS_BYTES)

    def start_answering(delivery: Delivery) -> None:
        with role.admission.dead_letter_on_error(delivery):
            if admitted := role.admission.admit(delivery, lambda body: validate(Query, body)):
                role.tasks.start(_answer(role, agent, *admitted, delivery))

    @app.agent(queries_topic)
    async def queries(stream: faust.StreamT[bytes]) -> None:
        async for delivery in role.deliveries(stream):
            start_answering(delivery)

    role.divert_backlog(start_answering, older_than=_LIVE_QUERY_SECONDS)


async def _answer(
    role: Role, agent: Recall, query: Query, address: ReturnAddress, delivery: Delivery
) -> None:
    allowed = query.timeout_ms / 1000
    deadline = delivery.received.timestamp() + allowed - min(_REPLY_MARGIN_SECONDS, allowed / 10)
    reply, hit = await agent.handle(query, address.request_id, deadline - time.time())
    if await role.replier.send(address, reply, delivery.origin) and hit:
        # Hits leave together, on a beat, so that few queries share the machine with their counting.
        await asyncio.sleep(-time.monotonic() % _HIT_BEAT_SECONDS)
        await patiently(role.outbox.hit, hit)
    delivery.finish()
