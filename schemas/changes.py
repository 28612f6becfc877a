"""The `changes` topic: CloudEvents 1.0 in structured JSON."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from .base import Message, Origin, Record, digest
from .memories import Memory

CONTENT_TYPE = "application/cloudevents+json"

ChangeType = Literal[
    "ebbing.memory.added",
    "ebbing.memory.confirmed",
    "ebbing.memory.superseded",
    "ebbing.memory.updated",
    "ebbing.memory.reinforced",
    "ebbing.memory.evicted",
    "ebbing.memory.restored",
    "ebbing.memory.purged",
    "ebbing.memory.forgotten",
    "ebbing.turn.applied",
    "ebbing.turn.failed",
    "ebbing.user.erased",
]

Offsets = dict[str, int]
"""The end offset of each `topic:partition` at some moment."""


def covers(offsets: Offsets, origin: Origin) -> bool:
    """Whether the record at `origin` had been accepted by that moment."""
    return origin.offset < offsets.get(origin.log, 0)


def erasure_key(user_id: str) -> str:
    return digest("erasure", user_id)


def _absent(value: Any) -> bool:
    return value is None


class ChangeData(Message):
    user_id: str
    seq: int
    reason: str
    memory_id: str | None = Field(None, exclude_if=_absent)
    memory: Memory | None = Field(None, exclude_if=_absent, description="The whole new state.")
    turn_id: str | None = Field(None, exclude_if=_absent)
    session_id: str | None = None
    digest: str | None = Field(None, exclude_if=_absent, description="A hash of the turn's content.")
    origin: Origin | None = Field(None, exclude_if=_absent, description="Where the turn was accepted.")
    offsets: Offsets | None = Field(None, exclude_if=_absent, description="The erase marker.")


class Change(Record):
    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    type: ChangeType
    subject: str = Field(description="The record's key: the memory's id, or a hash for a turn or an erasure.")
    time: datetime
    datacontenttype: Literal["application/json"] = "application/json"
    traceparent: str | None = Field(None, exclude_if=_absent)
    data: ChangeData

    @property
    def verb(self) -> str:
        return self.type.rpartition(".")[2]
