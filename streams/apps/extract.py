"""`turns` -> extract -> `commands`."""

import faust

from ebbing.agents import Extract
from ebbing.schemas import AcceptedTurn, Turn, decode

from ..commit.delivery import Delivery
from ..role import AS_BYTES, Role


def define_extract(role: Role, agent: Extract, width: int) -> None:
    app = role.app
    turns_topic = app.topic(*role.topics.turn_topics, **AS_BYTES)
    enqueue = role.user_queues(agent.handle, width, reread=_accepted)

    @app.agent(turns_topic)
    async def turns(stream: faust.StreamT[bytes]) -> None:
        async for delivery in role.deliveries(stream):
            with role.admission.dead_letter_on_error(delivery):
                accepted = _accepted(delivery)
                enqueue(accepted.header.user_id, accepted, delivery)


def _accepted(delivery: Delivery) -> AcceptedTurn:
    turn = decode(Turn, delivery.value)
    return AcceptedTurn.of(turn, delivery.origin, delivery.received, delivery.traceparent)
