"""The internal topics, and `dead-letters`."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from .base import Message, Origin, Record, digest
from .changes import Offsets
from .memories import Finding
from .replies import ReturnAddress
from .requests import Correct, Import, Remember, Request
from .turns import TurnHeader


class Seen(Record):
    """The memories that an extractor was shown, out of those that the user had at `seq`."""

    ids: frozenset[str]
    seq: int


class Learn(Message):
    """A turn's facts, or the reason that it has failed."""

    kind: Literal["learn"] = "learn"
    turn: TurnHeader
    facts: tuple[Finding, ...] = ()
    left_out: int = Field(0, description="How many more were proposed than one turn may state.")
    seen: Seen | None = None
    source: str = ""
    failure: str | None = None
    repeat: bool = Field(False, description="It was applied before; this only has its outcome published.")

    @property
    def user_id(self) -> str:
        return self.turn.user_id

    @property
    def key(self) -> str:
        return self.turn.key


class Perform(Message):
    """A checked request."""

    kind: Literal["perform"] = "perform"
    request: Request
    origin: Origin
    at: datetime
    offsets: Offsets = Field({}, description="For `erase` and `end_session`: what was accepted before it.")
    address: ReturnAddress | None = None

    @property
    def user_id(self) -> str:
        return self.request.user_id

    @property
    def key(self) -> str:
        """Its identity. The content is part of it, so a reused id never swallows another request."""
        content = self.request.model_dump(exclude={"reply_to", "request_id"})
        return digest("request", self.request.request_id or self.origin, content)


class Reinforce(Message):
    kind: Literal["reinforce"] = "reinforce"
    user_id: str
    memory_ids: tuple[str, ...]
    at: datetime


class Sweep(Message):
    """Evict and purge whatever of this user's is due."""

    kind: Literal["sweep"] = "sweep"
    user_id: str


class Repair(Message):
    """A reader has found this user's rows in the store to be behind the log."""

    kind: Literal["repair"] = "repair"
    user_id: str


class Reembed(Message):
    """The stored vectors of these memories may not be the ones that the embedder gives now."""

    kind: Literal["reembed"] = "reembed"
    user_id: str
    memory_ids: tuple[str, ...]


REEMBEDDED = "embedded again"
"""The `reason` of the events that follow."""

Command = Annotated[Learn | Perform | Reinforce | Sweep | Repair | Reembed, Field(discriminator="kind")]


def needs_model(request: Request) -> bool:
    return isinstance(request, Remember | Correct | Import)


def is_urgent(command: Command) -> bool:
    """Urgent commands need no model, and never queue behind those that do."""
    if isinstance(command, Perform):
        return not needs_model(command.request)
    return isinstance(command, Reinforce | Repair)


class Hit(Message):
    """The memories that one query matched, or with `erased` the order to drop a user's counts."""

    user_id: str
    request_id: str
    memory_ids: tuple[str, ...] = ()
    at: datetime
    erased: bool = False


def hits_owner(user_id: str) -> str:
    """How the hit table names a user."""
    return digest("hits", user_id)


class HitCount(Record):
    memory_id: str
    window_start: datetime
    count: int


class DeadLetter(Message):
    cause: str
    origin: Origin
    at: datetime
    user_id: str | None = None
    record: str | None = Field(None, description="The record as it came, if it is at hand.")
    encoding: Literal["utf-8", "base64"] = "utf-8"
    last_offset: int | None = Field(
        None,
        description="Set if Kafka deleted unfinished records, which lay from `origin` up to this offset.",
    )


DeadLetterState = Literal["open", "applied", "erased"]


class ListedDeadLetter(DeadLetter):
    state: DeadLetterState = "open"
    """Only an open one keeps its record."""
