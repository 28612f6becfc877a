"""Asks a chat model a question and insists on a readable answer."""

import json
import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import Field

from ebbing.schemas import Invalid, Record, TurnFailed, validate

from ..endpoint import CALLS, TOKENS, BadRequest, Endpoint, Usage

R = TypeVar("R", bound=Record)

_TRIES = 3
_PROBE_TOKENS = 64
_REASONING_TOKENS = 4_000
_OVER_CONTEXT = re.compile(r"context.(length|size|window)|too (long|large)|too many tokens", re.IGNORECASE)

Dialect = dict[str, Any]
# What to try next when a server names a parameter in its refusal. None leaves the parameter out.
_LADDERS: dict[str, tuple[Any, ...]] = {
    "limit": ("max_tokens", "max_completion_tokens"),
    "reasoning_effort": ("none", "minimal", "low", None),
    "temperature": (0, None),
    "response_format": ("json_schema", "json_object", None),
}
_COMPLAINTS = {
    "limit": "max_tokens",
    "temperature": "temperature",
    "reasoning_effort": "reasoning",
    "response_format": "response_format|json_schema|json_object",
}


class TooLong(TurnFailed):
    """The question or its answer does not fit. Less at a time may."""


@dataclass(frozen=True)
class Prompt(Generic[R]):
    name: str
    instructions: str
    schema: dict[str, Any]
    reply: type[R]


class _Message(Record):
    content: str | None = None
    refusal: str | None = None


class _Choice(Record):
    message: _Message
    finish_reason: str | None = None


class _Completion(Record):
    choices: list[_Choice] = Field(min_length=1)
    usage: Usage | None = None


def _read(content: str, reply: type[R]) -> R | None:
    """The one object of the expected kind, among any prose, fences and thinking."""
    answer = content.rpartition("</think>")[2]
    keys = "|".join(reply.model_fields)
    opening = re.compile(rf'\{{\s*"({keys})"\s*:')
    if not (start := opening.search(answer)):
        return None
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(answer, start.start())
        return None if opening.search(answer, end) else validate(reply, value)
    except (ValueError, RecursionError, Invalid):
        return None


def _body(dialect: Dialect, prompt: Prompt[R], data: object, tokens: int, attempt: int) -> dict[str, Any]:
    body: dict[str, Any] = {
        "messages": [
            {"role": "system", "content": prompt.instructions},
            {"role": "user", "content": json.dumps(data, ensure_ascii=False, separators=(",", ":"))},
        ],
        dialect["limit"]: tokens,
    }
    # Only reasoning models refuse `max_tokens`, and their limit covers the reasoning too.
    if dialect["limit"] == "max_completion_tokens":
        body["max_completion_tokens"] += _REASONING_TOKENS
        if dialect["reasoning_effort"]:
            body["reasoning_effort"] = dialect["reasoning_effort"]
    if dialect["temperature"] is not None:
        body["temperature"] = 0.3 * attempt  # At 0, a retry would repeat the bad answer.
    if dialect["response_format"]:
        body["response_format"] = {"type": dialect["response_format"]}
    if dialect["response_format"] == "json_schema":
        shape = {"name": prompt.name, "strict": True, "schema": prompt.schema}
        body["response_format"]["json_schema"] = shape
    return body


def _conceded(dialect: Dialect, complaint: str) -> Dialect | None:
    for name, pattern in _COMPLAINTS.items():
        rest = _LADDERS[name][_LADDERS[name].index(dialect[name]) + 1 :]
        if rest and re.search(pattern, complaint):
            return dialect | {name: rest[0]}
    return None


class Chat:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._dialect: Dialect = {name: ladder[0] for name, ladder in _LADDERS.items()}

    async def ask(self, prompt: Prompt[R], data: object, tokens: int, *, divisible: bool = False) -> R:
        """With `divisible`, a cut-off answer raises `TooLong` at once; otherwise the limit is raised."""
        for attempt in range(_TRIES):
            choice = await self._complete(prompt, data, tokens, attempt)
            if choice.message.refusal or choice.finish_reason == "content_filter":
                CALLS.labels("refused").inc()
                raise TurnFailed("the LLM refused to read it")
            if (reply := _read(choice.message.content or "", prompt.reply)) is not None:
                CALLS.labels("ok").inc()
                return reply
            cut_off = choice.finish_reason == "length"
            CALLS.labels("truncated" if cut_off else "unreadable").inc()
            if cut_off and divisible:
                raise TooLong("the LLM's answer was cut off")
            if cut_off:
                tokens += tokens // 2
        raise TurnFailed(f"the LLM gave no readable answer in {_TRIES} tries")

    async def probe(self, prompt: Prompt[R]) -> None:
        """Find the parameters that this server takes, with a request that holds no user's text."""
        dialect = self._dialect
        while True:
            try:
                await self._post(_body(dialect, prompt, {}, _PROBE_TOKENS, 0))
            except BadRequest as error:
                if not (simpler := _conceded(dialect, error.detail)):
                    raise self._endpoint.refused_form(error) from None
                dialect = simpler
            else:
                CALLS.labels("probe").inc()
                self._dialect = dialect
                return

    async def _complete(self, prompt: Prompt[R], data: object, tokens: int, attempt: int) -> _Choice:
        """A 400 is blamed on the input only if the same request without the input gets through."""
        while True:
            dialect = self._dialect
            try:
                return await self._post(_body(dialect, prompt, data, tokens, attempt))
            except BadRequest as error:
                status, too_long = str(error), _OVER_CONTEXT.search(error.detail)
            await self.probe(prompt)
            if self._dialect != dialect:
                continue
            if too_long:
                raise TooLong("it does not fit the LLM's context")
            raise TurnFailed(f"the LLM endpoint rejected it ({status})")

    async def _post(self, body: dict[str, Any]) -> _Choice:
        completion = await self._endpoint.post("/chat/completions", body, _Completion)
        if completion.usage:
            TOKENS.labels("prompt").inc(completion.usage.prompt_tokens)
            TOKENS.labels("completion").inc(completion.usage.completion_tokens)
        return completion.choices[0]
