"""One record, from when an agent gets it until it may be committed."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from faust.types import Message

from ebbing.agents import wall_clock
from ebbing.schemas import MAX_RECORD_BYTES, DeadLetter, Invalid, Origin, decode

from ..topics import ORIGIN_HEADER

_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


@dataclass
class Delivery:
    """A record that must end in `finish`, or its partition is never committed past it."""

    message: Message
    on_finish: Callable[[Message], None]

    def finish(self) -> None:
        """The record's effect is durable."""
        self.on_finish(self.message)

    @property
    def value(self) -> bytes | None:
        return self.message.value

    @cached_property
    def origin(self) -> Origin:
        """A retry keeps its first origin, so that an erase still covers it."""
        with suppress(Invalid):
            if first := self.headers.get(ORIGIN_HEADER):
                return decode(Origin, first)
        return Origin(topic=self.message.topic, partition=self.message.partition, offset=self.message.offset)

    @cached_property
    def headers(self) -> dict[str, bytes]:
        return dict(self.message.headers or ())

    @property
    def received(self) -> datetime:
        """The broker's timestamp. On another's topic it may be the producer's, or missing."""
        now = wall_clock()
        stamp = self.message.timestamp
        return datetime.fromtimestamp(stamp, UTC) if stamp and 0 < stamp < now.timestamp() else now

    @property
    def traceparent(self) -> str | None:
        match = _TRACEPARENT.fullmatch(self.headers.get("traceparent") or b"")
        return match[0].decode() if match else None

    def dead_letter(self, cause: str) -> DeadLetter:
        letter, raw = DeadLetter(cause=cause, origin=self.origin, at=wall_clock()), self.value
        if raw is None or len(raw) > MAX_RECORD_BYTES // 8:  # escaping can make it six times as long
            return letter
        try:
            return letter.changed(record=raw.decode())
        except UnicodeDecodeError:
            return letter.changed(record=base64.b64encode(raw).decode(), encoding="base64")
