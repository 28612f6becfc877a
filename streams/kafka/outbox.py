"""The agents' way out, on Kafka."""

from collections.abc import Sequence
from datetime import datetime

from ebbing.agents import metrics
from ebbing.schemas import CONTENT_TYPE, Change, Command, DeadLetter, Hit, encode, is_urgent

from ..topics import Topics, partition_of
from .connection import Connection
from .logs import changes_in
from .reader import Reader
from .sender import Outgoing, Sender

KEEP_ALIVE_KEY = "keep-alive"


def _headers(change: Change) -> list[tuple[str, bytes]]:
    trace = [("traceparent", change.traceparent.encode())] if change.traceparent else []
    return [("content-type", CONTENT_TYPE.encode()), *trace]


class KafkaOutbox:
    def __init__(self, connection: Connection, topics: Topics, sender: Sender) -> None:
        self._connection, self._topics, self._sender = connection, topics, sender

    async def command(self, commands: Sequence[Command]) -> None:
        await self._sender.send(
            Outgoing(self._topics["commands.urgent" if is_urgent(c) else "commands"], c.user_id, encode(c))
            for c in commands
        )

    async def publish(self, user_id: str, changes: Sequence[Change], tombstones: Sequence[str]) -> None:
        topic = self._topics["changes"]
        partition = partition_of(user_id, await self._sender.partitions(topic))
        events = [Outgoing(topic, c.subject, encode(c), _headers(c), partition) for c in changes]
        await self._sender.send([*events, *(Outgoing(topic, key, None, (), partition) for key in tombstones)])

    async def published(self, user_id: str, since: datetime) -> list[Change]:
        async with Reader(self._connection) as reader:
            await reader.seek(self._topics["changes"], key=user_id, since=since)
            return [change async for change in changes_in(reader.to_end()) if change.data.user_id == user_id]

    async def hit(self, hit: Hit) -> None:
        await self._sender.send([Outgoing(self._topics["hits"], hit.user_id, encode(hit))])

    async def dead_letter(self, letter: DeadLetter) -> None:
        metrics.DEAD_LETTERS.inc()
        await self._sender.send([Outgoing(self._topics["dead-letters"], str(letter.origin), encode(letter))])

    async def keep_alive(self) -> None:
        """An idle partition is never compacted, so erased text would stay on the broker's disk."""
        topic = self._topics["changes"]
        partitions = range(await self._sender.partitions(topic))
        await self._sender.send(
            Outgoing(topic, KEEP_ALIVE_KEY, None, (), partition) for partition in partitions
        )

    async def tick(self) -> None:
        await self._sender.send([Outgoing(self._topics["ticks"], "tick", b"{}")])
