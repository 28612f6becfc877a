"""Chat messages, as applications hold them, to the fields of turns."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from ebbing.schemas import Invalid

TurnLike = BaseModel | Mapping[str, Any] | str
"""A `Turn`, a message as a dict or as the openai library's or LangChain's object, or a user's text."""

# Items of the Responses API that have no role, since nobody says them.
_UNSPOKEN = ("_call", "_output", "reasoning")


def _fields(message: object, place: int) -> dict[str, Any]:
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if not isinstance(message, BaseModel | Mapping):
        raise Invalid(f"{place}: a turn is text or a message, not {type(message).__name__}")
    fields = dict(message)
    if "role" not in fields and isinstance(kind := fields.get("type"), str):
        fields |= {"role": "tool", "content": None} if kind.endswith(_UNSPOKEN) else {"role": kind}
    if fields.get("role") == "assistant":  # it may only have called a tool
        fields.setdefault("content", None)
    if isinstance(parts := fields.get("content"), list | tuple):
        fields["content"] = [dict(part) if isinstance(part, BaseModel) else part for part in parts]
    return fields


def turn_fields(turns: TurnLike | Iterable[TurnLike]) -> list[dict[str, Any]]:
    several = isinstance(turns, Iterable) and not isinstance(turns, BaseModel | Mapping | str | bytes)
    messages: Iterable[object] = turns if several else [turns]
    return [_fields(message, place) for place, message in enumerate(messages)]
