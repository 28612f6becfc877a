"""What the routes return. The hot ones only document these shapes, and write their bytes once."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ebbing.schemas import Action, Fault, HitCount, ListedDeadLetter, Memory, Omitted, Origin, Result

from .reading import StrictRoute


class Failure(BaseModel):
    error: Fault
    turn_ids: list[str] | None = Field(None, description="Set when turns were accepted before the failure.")


class Accepted(BaseModel):
    turn_ids: list[str]
    origins: list[Origin] | None = Field(None, description="Only with `origins=true`.")


class Remembered(BaseModel):
    action: Action = Field(description="`stored`, `duplicate` or `replaced`.")
    id: str | None
    replaced_id: str | None


class Results(BaseModel):
    results: list[Result]


class PromptContext(BaseModel):
    context: str = Field(description="Text for a prompt, a line for each memory.")
    memories: list[Result]
    omitted: Omitted
    request_id: str
    seq: int = Field(description="The answer includes the user's changes up to this one.")


class Page(BaseModel):
    memories: list[Memory]
    next_cursor: str | None = Field(description="Null on the last page.")


class Versions(BaseModel):
    memories: list[Memory] = Field(description="Oldest first.")


class Explanation(BaseModel):
    explanation: str
    memory: Result | None = Field(description="With the parts of its score; null if the user lacks it.")


class Imported(BaseModel):
    count: int = Field(description="How many were new.")


class Hits(BaseModel):
    hits: list[HitCount]


class DeadLetters(BaseModel):
    dead_letters: list[ListedDeadLetter]


def as_json(value: Any) -> Response:
    """FastAPI neither checks nor serialises a `Response` again."""
    return Response(value if isinstance(value, bytes) else to_json(value), media_type="application/json")


def api_router(tag: str) -> APIRouter:
    failures: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": Failure, "description": "Refused. The message names the field or the cause."},
        "5XX": {"model": Failure, "description": "Unavailable (503) or out of time (504). Try again."},
    }
    return APIRouter(prefix="/v1", tags=[tag], route_class=StrictRoute, responses=failures)
