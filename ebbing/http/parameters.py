"""What the routes take, where that is not a topic's own record."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Json, WithJsonSchema

from ebbing.schemas import (
    MAX_BATCH_TURNS,
    MAX_FACT_CHARS,
    Filters,
    Id,
    Memory,
    Metadata,
    Moment,
    Query,
    Ranked,
    Record,
    Reinforcing,
    Remember,
    Rendering,
    Status,
    Timing,
    Turn,
    View,
)

_Blank = BeforeValidator(lambda value: value or None)
_Moment = Annotated[Moment | None, _Blank]
_JsonObject = Annotated[Json[Metadata] | None, WithJsonSchema({"type": "string"})]
_Id = Annotated[Id | None, _Blank]

Turns = Annotated[
    list[Turn],
    Field(max_length=MAX_BATCH_TURNS),
    BeforeValidator(
        lambda body: body if isinstance(body, list) else [body], json_schema_input_type=Turn | list[Turn]
    ),
]


# FastAPI warns of a body whose schema is built on first use.
class QueryBody(Query, defer_build=False):
    pass


class RememberBody(Remember, defer_build=False):
    pass


class _Strict(Record):
    model_config = ConfigDict(extra="forbid", defer_build=False)


class Reading(Timing, _Strict):
    after_turn_id: _Id = Field(None, description="Answer once this turn is applied.")
    after_session_id: _Id = Field(None, description="That turn's session, if it has one.")

    def query(self, view: View, **fields: Any) -> dict[str, Any]:
        """As a `Query`, which ignores the names that are only ours."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        if self.after_turn_id or self.after_session_id:
            given["after"] = {"turn_id": self.after_turn_id, "session_id": self.after_session_id}
        filters = {name: given[name] for name in given.keys() & Filters.model_fields}
        return given | {"view": view, "filters": filters} | fields


class _Filtering(Filters, _Strict):
    metadata: _JsonObject = Field(None, description="Has the values of this JSON object in its metadata.")  # type: ignore[assignment]


class _Reinforcing(Reinforcing, _Strict):
    request_id: _Id = Field(None, description="Retries under one id count as one hit.")


class Search(Ranked, Reading, _Filtering, _Reinforcing):
    user_id: Id = Field(description="Whose memories to search.")


class Context(Ranked, Rendering, Reading, _Filtering, _Reinforcing):
    pass


class Explain(Ranked, Rendering, Reading, _Filtering):
    pass


class _Paging(_Strict):
    limit: int = Field(100, ge=1, le=1_000, description="The size of a page.")
    cursor: _Id = Field(None, description="The last page's `next_cursor`.")


class Listing(Reading, _Filtering, _Paging):
    status: tuple[Status, ...] = Field(("active",), description="May be repeated.")
    at: _Moment = Field(None, description="List those valid at this moment, whatever their status now.")


class Forecast(Reading, _Filtering, _Paging):
    at: _Moment = Field(None, description="By default in 30 days.")


class Waiting(_Strict):
    timeout_ms: int = Field(60_000, gt=0, description="Stop waiting, with 504. The work may still be done.")


class Requesting(Waiting):
    request_id: _Id = Field(None, description="Repeats of a request under one id take effect once.")


class Publishing(_Strict):
    wait: bool = Field(False, description="Answer once the turns are applied and visible.")
    timeout_ms: int | None = Field(None, gt=0, description="For `wait`. By default 60 s, and 3 s a turn.")
    origins: bool = Field(False, description="Also say where each turn was accepted.")

    def seconds_for(self, turns: int) -> float:
        return self.timeout_ms / 1000 if self.timeout_ms else 60 + 3 * turns


class Following(_Strict):
    user_id: Id | None = Field(None, description="Only this user's events.")
    from_start: bool = Field(False, description="Begin with the events that are still kept.")


class Correction(_Strict):
    fact: str = Field(min_length=1, max_length=MAX_FACT_CHARS, description="The new wording.")


class Verdict(_Strict):
    verdict: Literal["used", "wrong"]


class Exported(BaseModel):
    memories: list[Memory] = Field(fail_fast=True)
