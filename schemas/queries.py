"""The `queries` topic."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field

from .base import (
    MAX_BATCH_TURNS,
    MAX_CONTENT_CHARS,
    Id,
    Message,
    Metadata,
    OptionalId,
    OptionalMoment,
    Origin,
    Record,
)
from .memories import Status, Tier

T = TypeVar("T")
Policy = Literal["balanced", "product", "blend"]
View = Literal["context", "search", "list", "history", "forecast", "explain", "wait"]


def _as_list(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[T, ...], Field(fail_fast=True), BeforeValidator(_as_list)]


class Filters(Record):
    """Every filter that is set must hold; a list means any of its values."""

    model_config = ConfigDict(extra="forbid")

    tier: OneOrMore[Tier] = ()
    category: OneOrMore[Id] = ()
    agent_id: OneOrMore[Id] = ()
    session_id: OneOrMore[Id] = ()
    entity: OneOrMore[Id] = ()
    metadata: Metadata = {}
    since: OptionalMoment = Field(None, description="Last stated at or after this moment.")
    until: OptionalMoment = Field(None, description="First stated before this moment.")


class After(Record):
    """A turn that must be applied before the answer is given."""

    turn_id: Id
    session_id: OptionalId = None
    digest: str | None = Field(None, description="If set, the applied turn must have had this content.")
    origin: Origin | None = Field(None, description="If set, failures of earlier deliveries are ignored.")


class Addressed(Message):
    """A message that gets a reply."""

    user_id: Id
    request_id: OptionalId = None
    reply_to: OptionalId = None


class Query(Addressed):
    q: Annotated[
        str, Field(max_length=MAX_CONTENT_CHARS), BeforeValidator(lambda q: "" if q is None else q)
    ] = ""
    view: View = "context"
    timeout_ms: int = Field(5_000, gt=0, le=600_000, description="Counted from the broker's timestamp.")
    top_n: int = Field(5, ge=1, le=1_000)
    max_tokens: int | None = Field(None, ge=1)
    policy: Policy | None = None
    reinforce: bool = True
    filters: Annotated[Filters, BeforeValidator(lambda filters: filters or {})] = Field(
        default_factory=Filters
    )
    at: OptionalMoment = Field(None, description="Answer from the memories that are valid at this moment.")
    after: OneOrMore[After] = Field((), max_length=MAX_BATCH_TURNS)
    min_seq: int = Field(0, ge=0, description="Answer from a state that includes this `seq`.")
    memory_id: OptionalId = Field(None, description="For `history` and `explain`.")
    status: OneOrMore[Status] = Field(("active",), description="For `list`.")
    as_stored: bool = Field(
        False, description="For `list`: do not show the lapsed as evicted before a sweep."
    )
    cursor: OptionalId = Field(None, description="For `list` and `forecast`: the last page's `next_cursor`.")
