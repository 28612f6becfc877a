"""The agents' way out, on Kafka."""

from collections.abc import Sequence
from datetime import UTC, datetime

from ebbing.agents import metrics, wall_clock
from ebbing.schemas import (
    AcceptedTurn,
    Command,
    DeadLetter,
    Hit,
    Invalid,
    Origin,
    Turn,
    decode,
    encode,
    is_urgent,
)

from ..topics import ORIGIN_HEADER, Topics
from .connection import Connection
from .reader import Reader
from .sender import Outgoing, Sender

KEEP_ALIVE_KEY = "keep-alive"
_NOT_KEPT = (
    "an earlier erase was applied after this turn, and the turn could not be read again: send it again"
)


class KafkaOutbox:
    def __init__(self, connection: Connection, topics: Topics, sender: Sender) -> None:
        self._connection, self._topics, self._sender = connection, topics, sender

    async def command(self, commands: Sequence[Command]) -> None:
        await self._sender.send(
            Outgoing(self._topics["commands.urgent" if is_urgent(c) else "commands"], c.user_id, encode(c))
            for c in commands
        )

    async def resend(self, origins: Sequence[Origin]) -> None:
        """Each keeps its first origin, id and time. One that is off its topic leaves a dead letter."""
        async with Reader(self._connection) as reader:
            for origin in origins:
                record = await reader.record_at(origin)
                try:
                    turn = decode(Turn, record and record.value)
                except Invalid:
                    await self.dead_letter(DeadLetter(cause=_NOT_KEPT, origin=origin, at=wall_clock()))
                    continue
                turn = AcceptedTurn.of(
                    turn, origin, datetime.fromtimestamp(record.timestamp / 1000, UTC)
                ).turn
                headers = [(ORIGIN_HEADER, encode(origin))]
                await self._sender.send(
                    [Outgoing(self._topics["turns"], turn.user_id, encode(turn), headers)]
                )

    async def hit(self, hit: Hit) -> None:
        await self._sender.send([Outgoing(self._topics["hits"], hit.user_id, encode(hit))])

    async def dead_letter(self, letter: DeadLetter) -> None:
        metrics.DEAD_LETTERS.inc()
        await self._sender.send([Outgoing(self._topics["dead-letters"], str(letter.origin), encode(letter))])

    async def keep_alive(self) -> None:
        """An idle partition is never compacted, so erased text would stay on the broker's disk."""
        for topic in (self._topics["changes"], self._topics["decisions"]):
            partitions = range(await self._sender.partitions(topic))
            await self._sender.send(
                Outgoing(topic, KEEP_ALIVE_KEY, None, (), partition) for partition in partitions
            )

    async def tick(self) -> None:
        await self._sender.send([Outgoing(self._topics["ticks"], "tick", b"{}")])
