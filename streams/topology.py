"""Binds each agent to its topics."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ebbing.agents import Consolidate, Evict, Extract, Recall, check, count, patiently
from ebbing.memory import Profile
from ebbing.schemas import (
    AcceptedTurn,
    Command,
    EndSession,
    Erase,
    Hit,
    Perform,
    Query,
    Reinforce,
    Request,
    ReturnAddress,
    Turn,
    decode,
    is_urgent,
    validate,
)

from .hit_table import HitTable
from .kafka.outbox import KafkaOutbox
from .kafka.reader import Reader
from .kafka.replying import Replier
from .role import Delivery, Role
from .topics import Topics

_REPLY_MARGIN_SECONDS = 0.05
_LIVE_QUERY_SECONDS = 5
_HARDENING_PAUSE_SECONDS = 0.5
_HIT_BEAT_SECONDS = 0.25
_URGENT_WIDTH = 16
_CATCH_UP_SECONDS = 5


@dataclass(frozen=True)
class Topology:
    topics: Topics
    outbox: KafkaOutbox
    replier: Replier
    offsets: Reader
    profile: Profile

    def extract(self, role: Role, agent: Extract, width: int) -> None:
        submit = role.lanes(agent.handle, width)

        @role.agent(*self.topics.turn_topics)
        def turns(delivery: Delivery) -> None:
            turn = decode(Turn, delivery.value)
            accepted = AcceptedTurn.of(turn, delivery.origin, delivery.received, delivery.traceparent)
            submit(turn.user_id, accepted, delivery)

    def consolidate(self, role: Role, agent: Consolidate, width: int) -> None:
        async def apply(commands: Sequence[Command]) -> None:
            for command, reply in zip(commands, await agent.handle(commands), strict=True):
                if isinstance(command, Perform) and command.address and reply:
                    await self.replier.send(command.address, reply, command.origin)

        submit = {False: role.lanes(apply, width), True: role.lanes(apply, _URGENT_WIDTH)}
        role.on_release.append(agent.committer.distrust)

        @role.agent(self.topics["commands"], self.topics["commands.urgent"])
        def commands(delivery: Delivery) -> None:
            command: Command = decode(Command, delivery.value)
            submit[is_urgent(command)](command.user_id, command, delivery)

        self._requests(role)

    def _requests(self, role: Role) -> None:
        async def pass_on(batch: Sequence[Perform]) -> None:
            await patiently(
                self.outbox.command, [await patiently(self._marked, command) for command in batch]
            )

        def checked(body: Any) -> Request:
            request: Request = validate(Request, body)
            check(request, self.profile)
            return request

        submit = role.lanes(pass_on, _URGENT_WIDTH)

        @role.agent(self.topics["requests"])
        def requests(delivery: Delivery) -> None:
            if read := self.replier.read(role, delivery, checked):
                request, address = read
                request = request.changed(request_id=address.request_id)
                command = Perform(
                    request=request, origin=delivery.origin, at=delivery.received, address=address
                )
                submit(request.user_id, command, delivery)

    async def _marked(self, command: Perform) -> Perform:
        """An erase or a session's end can overtake waiting turns, so it notes which had been accepted."""
        if not isinstance(command.request, Erase | EndSession):
            return command
        # Requests first: any erase that this marker covers was then accepted before the turns were counted.
        offsets = await self.offsets.end_offsets(self.topics["requests"])
        offsets |= await self.offsets.end_offsets(*self.topics.turn_topics)
        return command.changed(offsets=offsets | {command.origin.log: command.origin.offset + 1})

    def recall(self, role: Role, agent: Recall) -> None:
        async def answer(query: Query, address: ReturnAddress, delivery: Delivery) -> None:
            allowed = query.timeout_ms / 1000
            deadline = delivery.received.timestamp() + allowed - min(_REPLY_MARGIN_SECONDS, allowed / 10)
            reply, hit = await agent.handle(query, address.request_id, deadline - time.time())
            if await self.replier.send(address, reply, delivery.origin) and hit:
                # Hits leave together, on a beat, so that few queries share the machine with their counting.
                await asyncio.sleep(-time.monotonic() % _HIT_BEAT_SECONDS)
                await patiently(self.outbox.hit, hit)
            role.finish(delivery)

        @role.agent(self.topics["queries"], live_seconds=_LIVE_QUERY_SECONDS)
        def queries(delivery: Delivery) -> None:
            if read := self.replier.read(role, delivery, lambda body: validate(Query, body)):
                role.tasks.start(answer(*read, delivery))

    def reinforce(self, role: Role, partitions: int) -> None:
        async def ask(commands: Sequence[Reinforce]) -> None:
            await patiently(self.outbox.command, commands)
            await asyncio.sleep(_HARDENING_PAUSE_SECONDS)  # a busy user's next hits then share one write

        table = HitTable(role.app, partitions, self.profile.hit_window_seconds)
        submit = role.lanes(ask, width=1, batch=10_000)

        @role.agent(self.topics["hits"])
        def hits(delivery: Delivery) -> None:
            if command := count(table, decode(Hit, delivery.value), delivery.origin.offset):
                submit("", command, delivery)
            else:
                role.finish(delivery)

    def evict(self, role: Role, agent: Evict, interval: float) -> None:
        """`ticks` has one partition, so one worker of any number owns the schedule."""

        async def sweep(_: Sequence[None]) -> None:
            await patiently(agent.sweep, min(_CATCH_UP_SECONDS, interval))

        def every(seconds: float, action: Any) -> None:
            async def timer() -> None:
                if role.app.consumer.delivering and role.app.consumer.assignment():
                    await patiently(action)

            role.app.timer(seconds, name=action.__name__)(timer)

        submit = role.lanes(sweep, 1)

        @role.agent(self.topics["ticks"])
        def ticks(delivery: Delivery) -> None:
            submit("", None, delivery)

        kept_alive = 0.0

        async def keep_alive() -> None:
            nonlocal kept_alive
            if time.time() - kept_alive >= segment / 2:
                await self.outbox.keep_alive()
                kept_alive = time.time()

        segment = self.topics.segment.total_seconds()
        every(interval, self.outbox.tick)
        every(min(segment / 2, 300), keep_alive)
