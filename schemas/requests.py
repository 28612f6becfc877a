"""The `requests` topic: every operation other than turns and queries."""

from datetime import date
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field, StringConstraints, ValidationError, field_validator

from .base import MAX_FACT_CHARS, Id, Metadata, Moment, OptionalId, OptionalMoment, Record
from .errors import describe
from .memories import Memory, Tier
from .queries import Addressed

MAX_IMPORT_MEMORIES = 100
MAX_IMPORT_BYTES = 7 * 2**20

FactText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_FACT_CHARS)]


class Remember(Addressed):
    """Store a fact as it is worded. What is left out is classified."""

    op: Literal["remember"] = "remember"
    fact: FactText
    importance: float | None = Field(None, ge=0, le=1)
    tier: Tier | None = None
    category: OptionalId = None
    event_date: date | None = None
    session_id: OptionalId = None
    agent_id: OptionalId = None
    timestamp: OptionalMoment = None
    metadata: Metadata = {}


class Correct(Addressed):
    """Reword a memory. It keeps its id, and its history keeps the old text."""

    op: Literal["correct"] = "correct"
    memory_id: Id
    fact: FactText


class Forget(Addressed):
    """Remove a memory, and the versions that it superseded, for good."""

    op: Literal["forget"] = "forget"
    memory_id: Id


class Restore(Addressed):
    """Bring back an evicted memory with a new lifetime."""

    op: Literal["restore"] = "restore"
    memory_id: Id


class Pin(Addressed):
    """A pinned memory is never evicted and is in every context."""

    op: Literal["pin"] = "pin"
    memory_id: Id
    pinned: bool = True


class Feedback(Addressed):
    """`used` counts as a hit; `wrong` undoes the last hardening."""

    op: Literal["feedback"] = "feedback"
    memory_id: Id
    verdict: Literal["used", "wrong"]


class EndSession(Addressed):
    """Evict the session's `session`-tier memories, including those of turns still in flight."""

    op: Literal["end_session"] = "end_session"
    session_id: Id


class Erase(Addressed):
    """Remove everything about a user."""

    op: Literal["erase"] = "erase"


class _Limits(Record):
    """What holds for every memory made here, and the rules rely on."""

    metadata: Metadata
    decay_lambda: float = Field(le=1e6)
    times: list[Moment | None]


def _check_keepable(memory: Memory) -> None:
    """A decision that holds an overflowing date, or that cannot be read back, would block its user for good."""
    times = [memory.created_at, memory.stated_at, memory.last_accessed_at, memory.hardened_at]
    times += [memory.valid_to, memory.evicted_at, *memory.recalled_at, *(e.at for e in memory.history)]
    times += [entry.since for entry in memory.history]
    try:
        _Limits(metadata=memory.metadata, decay_lambda=memory.decay_lambda, times=times)
        Memory.model_validate_json(memory.model_dump_json())  # an instance arrives here unchecked
    except ValidationError as error:
        raise ValueError(describe(error)) from None
    if (memory.status == "evicted") != bool(memory.evicted_at):
        raise ValueError("evicted_at: must be set if the status is evicted, and only then")
    if memory.status == "active" and memory.valid_to:
        raise ValueError("valid_to: an active memory has none")


class Import(Addressed):
    """Store exported memories as they are, under this user. Those whose id is taken are left alone."""

    op: Literal["import"] = "import"
    memories: tuple[Memory, ...] = Field(min_length=1, max_length=MAX_IMPORT_MEMORIES, fail_fast=True)

    @field_validator("memories")
    @classmethod
    def _well_formed(cls, memories: tuple[Memory, ...]) -> tuple[Memory, ...]:
        for memory in memories:
            if str(UUID(memory.id)) != memory.id or not 0 < len(memory.fact) <= MAX_FACT_CHARS:
                raise ValueError(
                    f"each needs a UUID for its id, and a fact of 1 to {MAX_FACT_CHARS} characters"
                )
            _check_keepable(memory)
        # The command that wraps them must still fit in a record.
        if sum(len(memory.model_dump_json().encode()) for memory in memories) > MAX_IMPORT_BYTES:
            raise ValueError(f"larger than {MAX_IMPORT_BYTES} bytes in all: send fewer at a time")
        return memories


Request = Annotated[
    Remember | Correct | Forget | Restore | Pin | Feedback | EndSession | Erase | Import,
    Field(discriminator="op"),
]
