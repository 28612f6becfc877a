"""The two ends of an exchange: reading a query or a request, and answering it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ebbing.agents import Outbox, patiently, wall_clock
from ebbing.schemas import DeadLetter, Fault, Invalid, NotFound, Origin, Reply, ReturnAddress, load_json

from .addressing import return_address, send_reply
from .role import Delivery, Role
from .sender import Sender
from .topics import Topics

T = TypeVar("T")


class Replier:
    def __init__(self, sender: Sender, outbox: Outbox, topics: Topics) -> None:
        self._sender, self._outbox, self._topics = sender, outbox, topics

    def read(
        self, role: Role, delivery: Delivery, check: Callable[[Any], T]
    ) -> tuple[T, ReturnAddress] | None:
        """An invalid record gets an error reply and goes to dead letters, and None is returned."""
        body = None
        with suppress(Invalid):
            body = load_json(delivery.value)
        address = return_address(body, delivery.headers, delivery.origin, self._topics)
        try:
            return check(body if body is not None else load_json(delivery.value)), address
        except Invalid as error:
            role.tasks.start(self._refuse(role, delivery, address, error))
            return None

    async def _refuse(self, role: Role, delivery: Delivery, address: ReturnAddress, error: Invalid) -> None:
        with suppress(NotFound):
            await patiently(send_reply, self._sender, address, Reply(error=Fault.of(error)))
        await role.set_aside(delivery, str(error))

    async def send(self, address: ReturnAddress, reply: Reply, origin: Origin) -> bool:
        """False if the reply had nowhere to go, or was too large."""
        try:
            await patiently(send_reply, self._sender, address, reply)
        except NotFound as error:
            letter = DeadLetter(cause=f"cannot reply: {error}", origin=origin, at=wall_clock())
            await patiently(self._outbox.dead_letter, letter)
        except Invalid:
            if not reply.error:
                too_large = Invalid("the reply is larger than its topic allows: ask for fewer memories")
                await self.send(address, Reply(error=Fault.of(too_large)), origin)
        else:
            return True
        return False
