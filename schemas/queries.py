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
    OptionalZone,
    Origin,
    Record,
)
from .memories import Status, Tier

T = TypeVar("T")
Policy = Literal["balanced", "product", "blend"]
Style = Literal["prompt", "scores"]
View = Literal["context", "search", "list", "history", "forecast", "explain", "wait"]


def _as_list(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[T, ...], Field(fail_fast=True), BeforeValidator(_as_list)]


class Filters(Record):
    """Every filter that is set must hold; a list means any of its values."""

    model_config = ConfigDict(extra="forbid")

    tier: OneOrMore[Tier] = Field((), description="Has this tier.")
    category: OneOrMore[Id] = Field((), description="Is in this category of the profile.")
    agent_id: OneOrMore[Id] = Field((), description="Was stated to this agent.")
    session_id: OneOrMore[Id] = Field((), description="Was stated in this session.")
    entity: OneOrMore[Id] = Field((), description="Mentions this name, in any case.")
    metadata: Metadata = Field({}, description="Has these values in its metadata.")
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


# A query's options, in the groups that the HTTP routes take.
class Timing(Record):
    timeout_ms: int = Field(
        5_000,
        gt=0,
        le=600_000,
        description="Answer or fail within this. On Kafka it counts from the record's time.",
    )
    min_seq: int = Field(0, ge=0, description="Answer from a state that includes this `seq` of a receipt.")


class Ranked(Record):
    q: Annotated[
        str, Field(max_length=MAX_CONTENT_CHARS), BeforeValidator(lambda q: "" if q is None else q)
    ] = Field("", description="What the agent wants to know. Empty asks who the user is.")
    top_n: int = Field(5, ge=1, le=1_000, description="The most matches to return.")
    policy: Policy | None = Field(None, description="The ranking. By default the deployment's.")
    at: OptionalMoment = Field(
        None, description="Answer from the memories valid then. This never reinforces."
    )
    timezone: OptionalZone = Field(None, description='The user\'s, for a query that says "yesterday".')


class Reinforcing(Record):
    reinforce: bool = Field(True, description="Count the matches as hits, which slows their fading.")


class Rendering(Record):
    style: Style = Field("prompt", description="`prompt` is for a model to read; `scores` numbers the lines.")
    max_tokens: int | None = Field(None, ge=1, description="The context's budget. Safety facts go first.")


class Query(Timing, Rendering, Reinforcing, Ranked, Addressed):
    view: View = "context"
    filters: Annotated[Filters, BeforeValidator(lambda filters: filters or {})] = Field(
        default_factory=Filters
    )
    after: OneOrMore[After] = Field((), max_length=MAX_BATCH_TURNS)
    memory_id: OptionalId = Field(None, description="For `history` and `explain`.")
    status: OneOrMore[Status] = Field(("active",), description="For `list`.")
    as_stored: bool = Field(
        False, description="For `list`: do not show the lapsed as evicted before a sweep."
    )
    cursor: OptionalId = Field(None, description="For `list` and `forecast`: the last page's `next_cursor`.")
