"""`commands` and `commands.urgent` -> consolidate -> the log, the store, `changes` and replies.

A second agent checks `requests`, and passes them on as commands.
"""

from collections.abc import Sequence
from typing import Any

import faust

from ebbing.agents import Consolidate, check, patiently
from ebbing.memory import Profile
from ebbing.schemas import Command, Invalid, Perform, Request, decode, is_urgent, validate

from ..commit.delivery import Delivery
from ..commit.owners import Owners
from ..kafka.markers import Markers
from ..role import AS_BYTES, Role

_URGENT_WIDTH = 64
_WIDTH = 512
"""Users at a time. Most are waiting for a commit, which they share."""


def define_consolidate(
    role: Role, agent: Consolidate, owners: Owners, profile: Profile, markers: Markers
) -> None:
    topic = role.topics["commands"]
    role.on_release.append(owners.unsettle)
    role.on_assign.append(
        lambda assigned: owners.assign({tp.partition for tp in assigned if tp.topic == topic})
    )
    _define_commands(role, agent, owners)
    _define_requests(role, profile, markers)


def _define_commands(role: Role, agent: Consolidate, owners: Owners) -> None:
    app = role.app
    commands_topic = app.topic(role.topics["commands"], role.topics["commands.urgent"], **AS_BYTES)

    def read(delivery: Delivery) -> Command:
        command: Command = decode(Command, delivery.value)
        if owners.partition_of(command.user_id) != delivery.message.partition:
            raise Invalid("the command is not in its user's partition")
        return command

    async def apply(batch: Sequence[Command]) -> None:
        for command, reply in zip(batch, await agent.handle(batch), strict=True):
            if isinstance(command, Perform) and command.address and reply:
                await role.replier.send(command.address, reply, command.origin)

    enqueue_ordinary, enqueue_urgent = (
        role.user_queues(apply, width, reread=read) for width in (_WIDTH, _URGENT_WIDTH)
    )

    @app.agent(commands_topic)
    async def commands(stream: faust.StreamT[bytes]) -> None:
        async for delivery in role.deliveries(stream):
            with role.admission.dead_letter_on_error(delivery):
                command = read(delivery)
                enqueue = enqueue_urgent if is_urgent(command) else enqueue_ordinary
                enqueue(command.user_id, command, delivery)


def _define_requests(role: Role, profile: Profile, markers: Markers) -> None:
    app = role.app
    requests_topic = app.topic(role.topics["requests"], **AS_BYTES)

    def checked(body: Any) -> Request:
        request: Request = validate(Request, body)
        check(request, profile)
        return request

    async def pass_on(batch: Sequence[tuple[Perform, float]]) -> None:
        marked = [await patiently(markers.marked, *each) for each in batch]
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
                    enqueue(request.user_id, (command, delivery.message.timestamp), delivery)
