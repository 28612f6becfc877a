"""`commands` and `commands.urgent` -> consolidate -> the store, `changes` and replies.

A second agent checks `requests`, and passes them on as commands.
"""

from collections.abc import Sequence
from typing import Any

import faust

from ebbing.agents import Consolidate, check, patiently
from ebbing.memory import Profile
from ebbing.schemas import Command, EndSession, Erase, Perform, Request, decode, is_urgent, validate

from ..kafka.reader import Reader
from ..role import AS_BYTES, Role
from ..topics import Topics

_URGENT_WIDTH = 16


def define_consolidate(role: Role, agent: Consolidate, width: int, profile: Profile, offsets: Reader) -> None:
    _define_commands(role, agent, width)
    _define_requests(role, profile, offsets)


def _define_commands(role: Role, agent: Consolidate, width: int) -> None:
    app = role.app
    commands_topic = app.topic(role.topics["commands"], role.topics["commands.urgent"], **AS_BYTES)

    async def apply(batch: Sequence[Command]) -> None:
        for command, reply in zip(batch, await agent.handle(batch), strict=True):
            if isinstance(command, Perform) and command.address and reply:
                await role.replier.send(command.address, reply, command.origin)

    enqueue_ordinary, enqueue_urgent = role.user_queues(apply, width), role.user_queues(apply, _URGENT_WIDTH)
    role.on_release.append(agent.committer.distrust)

    @app.agent(commands_topic)
    async def commands(stream: faust.StreamT[bytes]) -> None:
        async for delivery in role.deliveries(stream):
            with role.admission.dead_letter_on_error(delivery):
                command: Command = decode(Command, delivery.value)
                enqueue = enqueue_urgent if is_urgent(command) else enqueue_ordinary
                enqueue(command.user_id, command, delivery)


def _define_requests(role: Role, profile: Profile, offsets: Reader) -> None:
    app = role.app
    requests_topic = app.topic(role.topics["requests"], **AS_BYTES)

    def checked(body: Any) -> Request:
        request: Request = validate(Request, body)
        check(request, profile)
        return request

    async def pass_on(batch: Sequence[Perform]) -> None:
        marked = [await patiently(_marked, command, role.topics, offsets) for command in batch]
        await patiently(role.outbox.command, marked)

    enqueue = role.user_queues(pass_on, _URGENT_WIDTH)

    @app.agent(requests_topic)
    async def requests(stream: faust.StreamT[bytes]) -> None:
        async for delivery in role.deliveries(stream):
            with role.admission.dead_letter_on_error(delivery):
                if admitted := role.admission.admit(delivery, checked):
                    request, address = admitted
                    request = request.changed(request_id=address.request_id)
                    command = Perform(
                        request=request, origin=delivery.origin, at=delivery.received, address=address
                    )
                    enqueue(request.user_id, command, delivery)


async def _marked(command: Perform, topics: Topics, offsets: Reader) -> Perform:
    """An erase or a session's end can overtake waiting turns, so it notes which had been accepted."""
    if not isinstance(command.request, Erase | EndSession):
        return command
    # Requests first: any erase that this marker covers was then accepted before the turns were counted.
    ends = await offsets.end_offsets(topics["requests"])
    ends |= await offsets.end_offsets(*topics.turn_topics)
    return command.changed(offsets=ends | {command.origin.log: command.origin.offset + 1})
