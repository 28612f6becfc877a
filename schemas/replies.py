"""The `replies` topic."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field

from .base import Message, Record
from .errors import ERRORS, EbbingError, ErrorCode
from .memories import Memory, Result

Action = Literal[
    "stored", "duplicate", "replaced", "corrected", "forgotten", "restored",
    "pinned", "unpinned", "reinforced", "weakened", "unchanged", "ended", "erased", "imported",
]  # fmt: skip
# A page of plain memories is told from results by its first item.
Results = Annotated[tuple[Result, ...], Field(fail_fast=True)]


class Receipt(Record):
    """What a request did. It holds no text, so it can be kept to answer a redelivery."""

    action: Action
    user_id: str
    id: str | None = None
    replaced_id: str | None = None
    count: int | None = Field(
        None, description="How many memories were forgotten, evicted, erased or imported."
    )
    at: datetime
    gone_by: datetime | None = Field(None, description="When the last copy is due to leave our topics.")
    seq: int = Field(description="Pass it as a query's `min_seq` to read this write.")


class Fault(Record):
    code: ErrorCode
    message: str

    @classmethod
    def of(cls, error: EbbingError) -> Self:
        return cls(code=error.code, message=str(error))

    def exception(self) -> EbbingError:
        return ERRORS[self.code](self.message)


class Omitted(Record):
    """How many of each did not fit in a context."""

    safety: int = 0
    instructions: int = 0
    pinned: int = 0
    matches: int = 0
    profile: int = 0


class Reply(Message):
    """Holds `context` and `memories`, or `result`, or `error`."""

    request_id: str | None = None
    context: str | None = None
    memories: Results | tuple[Memory, ...] | None = Field(None, union_mode="left_to_right")
    omitted: Omitted | None = None
    next_cursor: str | None = None
    explanation: str | None = None
    seq: int | None = Field(None, description="The answer includes the user's changes up to this one.")
    result: Receipt | None = None
    error: Fault | None = None

    def checked(self) -> Self:
        if self.error:
            raise self.error.exception()
        return self

    def wire(self) -> bytes:
        """JSON without the top-level fields that do not apply."""
        absent = {name for name, value in self if value is None}
        return self.__pydantic_serializer__.to_json(self, exclude=absent)


class ReturnAddress(Record):
    """Where a reply goes. Header values are Latin-1, so that any bytes survive JSON."""

    topic: str
    partition: int | None = None
    request_id: str
    headers: tuple[tuple[str, str], ...] = ()
