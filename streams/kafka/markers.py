"""An erase or a session's end can overtake waiting turns, so it notes which had been accepted when it was."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from ebbing.schemas import EndSession, Erase, Offsets, Origin, Perform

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

    async def marked(self, command: Perform, stamp: float) -> Perform:
        """`stamp` is the broker's time of the request. Every partition is named, even an empty one."""
        if not isinstance(command.request, Erase | EndSession):
            return command
        at = datetime.fromtimestamp(stamp, UTC)
        # Requests first, and with no allowance: any erase that this marker covers then has no higher marker.
        offsets = await self._offsets(self._topics["requests"], at, command.origin, timedelta(0))
        for topic in self._topics.turn_topics:
            offsets |= await self._offsets(topic, at, command.origin, _CLOCK_SKEW)
        return command.changed(offsets=offsets | {command.origin.log: command.origin.offset + 1})

    async def _offsets(self, topic: str, at: datetime, beside: Origin, skew: timedelta) -> Offsets:
        partitions = await self._reader.partitions(topic)
        found = await self._reader.ends(partitions)
        if topic in self._stamped:
            later = await self._reader.first_after(partitions, at, beside, skew)
            found = {tp: min(end, later.get(tp, end)) for tp, end in found.items()}
        return {f"{tp.topic}:{tp.partition}": offset for tp, offset in found.items()}
