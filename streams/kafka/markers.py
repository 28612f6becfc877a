"""An erase or a session's end can overtake waiting turns, so it notes which had been accepted when it was."""

from collections.abc import Collection
from datetime import timedelta

from ebbing.schemas import EndSession, Erase, Offsets, Perform

from ..topics import Topics
from .admin import topic_configs
from .connection import Connection
from .reader import Reader

_CLOCK_SKEW = timedelta(milliseconds=250)


class Markers:
    def __init__(self, topics: Topics, reader: Reader, stamped: Collection[str]) -> None:
        """The broker stamps the records of the `stamped` topics. On others, a time says nothing of arrival."""
        self._topics, self._reader, self._stamped = topics, reader, stamped

    @classmethod
    async def of(cls, connection: Connection, topics: Topics, reader: Reader) -> "Markers":
        configs = await topic_configs(connection, [topics["requests"], *topics.turn_topics])
        stamped = [
            name for name, own in configs.items() if own.get("message.timestamp.type") == "LogAppendTime"
        ]
        return cls(topics, reader, stamped if topics["requests"] in stamped else ())

    async def marked(self, command: Perform) -> Perform:
        if not isinstance(command.request, Erase | EndSession):
            return command
        # Requests first, and with no allowance: any erase that this marker covers then has no higher marker.
        offsets = await self._offsets(self._topics["requests"], command, timedelta(0))
        for topic in self._topics.turn_topics:
            offsets |= await self._offsets(topic, command, _CLOCK_SKEW)
        return command.changed(offsets=offsets | {command.origin.log: command.origin.offset + 1})

    async def _offsets(self, topic: str, command: Perform, skew: timedelta) -> Offsets:
        if topic in self._stamped:
            return await self._reader.offsets_at(topic, command.at, command.origin, skew)
        return await self._reader.end_offsets(topic)
