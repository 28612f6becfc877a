"""Answers a query or a request."""

from ebbing.agents import Outbox, once_reachable, patiently, wall_clock
from ebbing.schemas import DeadLetter, Fault, Invalid, Misconfigured, NotFound, Origin, Reply, ReturnAddress

from .addressing import send_reply
from .sender import Sender

_TOO_LARGE = "the reply is larger than its topic allows: ask for fewer memories"


class Replier:
    def __init__(self, sender: Sender, outbox: Outbox) -> None:
        self._sender, self._outbox = sender, outbox

    async def attempt(self, address: ReturnAddress, reply: Reply) -> Exception | None:
        """Waits out an outage, but never for a topic that the sender chose badly. Returns what stopped it."""
        try:
            await once_reachable(send_reply, self._sender, address, reply)
        except (NotFound, Misconfigured, Invalid) as obstacle:
            return obstacle
        return None

    async def send(self, address: ReturnAddress, reply: Reply, origin: Origin) -> bool:
        """False if the asker got an error instead, or got nothing and there is a dead letter."""
        if not (obstacle := await self.attempt(address, reply)):
            return True
        if isinstance(obstacle, Invalid) and reply.memories:
            obstacle = await self.attempt(address, Reply(error=Fault.of(Invalid(_TOO_LARGE))))
        if obstacle:
            letter = DeadLetter(cause=f"cannot reply: {obstacle}", origin=origin, at=wall_clock())
            await patiently(self._outbox.dead_letter, letter)
        return False
