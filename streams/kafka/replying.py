"""The two ends of an exchange: reading a query or a request, and answering it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ebbing.agents import Outbox, once_reachable, patiently, wall_clock, without_secret
from ebbing.schemas import (
    DeadLetter,
    Fault,
    Invalid,
    Misconfigured,
    NotFound,
    Origin,
    Reply,
    ReturnAddress,
    load_json,
)

from ..role import Delivery, Role
from ..topics import Topics
from .addressing import return_address, send_reply
from .sender import Sender

T = TypeVar("T")
_MAX_CAUSE_CHARS = 1_000
_MOST_SEARCHED_BYTES = 2**16  # searching a megabyte for secrets would hold up every query for a second
_TOO_LARGE = "the reply is larger than its topic allows: ask for fewer memories"


class Replier:
    def __init__(self, sender: Sender, outbox: Outbox, topics: Topics) -> None:
        self._sender, self._outbox, self._topics = sender, outbox, topics

    def read(
        self, role: Role, delivery: Delivery, check: Callable[[Any], T]
    ) -> tuple[T, ReturnAddress] | None:
        """None if the record is refused: it goes to dead letters, with an error reply if one can be sent."""
        body = None
        try:
            body = load_json(delivery.value)
            address = self._address(delivery, body)
            return check(body), address
        except Invalid as error:
            # A cause can quote a field's name, which is as long as its sender likes.
            role.tasks.start(self._refuse(role, delivery, body, str(error)[:_MAX_CAUSE_CHARS]))
            return None

    def _address(self, delivery: Delivery, body: Any) -> ReturnAddress:
        return return_address(body, delivery.headers, delivery.origin, self._topics)

    async def _refuse(self, role: Role, delivery: Delivery, body: Any, cause: str) -> None:
        with suppress(Invalid):  # it asks for a reply where none may go
            await self._attempt(self._address(delivery, body), Reply(error=Fault.of(Invalid(cause))))
        letter = DeadLetter(cause=cause, origin=delivery.origin, at=wall_clock())
        if len(delivery.value or b"") <= _MOST_SEARCHED_BYTES:
            letter = without_secret(delivery.dead_letter(cause))
        await patiently(self._outbox.dead_letter, letter)
        role.finish(delivery)

    async def _attempt(self, address: ReturnAddress, reply: Reply) -> Exception | None:
        """Waits out an outage, but never for a topic that the sender chose badly. Returns what stopped it."""
        try:
            await once_reachable(send_reply, self._sender, address, reply)
        except (NotFound, Misconfigured, Invalid) as obstacle:
            return obstacle
        return None

    async def send(self, address: ReturnAddress, reply: Reply, origin: Origin) -> bool:
        """False if the asker got an error instead, or got nothing and there is a dead letter."""
        if not (obstacle := await self._attempt(address, reply)):
            return True
        if isinstance(obstacle, Invalid) and reply.memories:
            obstacle = await self._attempt(address, Reply(error=Fault.of(Invalid(_TOO_LARGE))))
        if obstacle:
            letter = DeadLetter(cause=f"cannot reply: {obstacle}", origin=origin, at=wall_clock())
            await patiently(self._outbox.dead_letter, letter)
        return False
