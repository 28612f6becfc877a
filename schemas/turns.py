"""The `turns` topic."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from .base import (
    MAX_CONTENT_CHARS,
    Id,
    Message,
    Metadata,
    OptionalId,
    OptionalMoment,
    OptionalZone,
    Origin,
    Record,
    digest,
    time_zone,
)

_ROLE_ALIASES = {
    "human": "user",
    "ai": "assistant",
    "bot": "assistant",
    "gpt": "assistant",
    "model": "assistant",
}


def _role(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    role = value.strip().lower()
    return _ROLE_ALIASES.get(role, role)


def _text(content: Any) -> Any:
    """Join OpenAI content parts. Parts without text, such as images, hold no statement."""
    if content is None:
        return ""
    if not isinstance(content, list):
        return content
    texts = [part.get("text") or "" if isinstance(part, dict) else part for part in content]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("each content part must be text or an object whose `text` is text")
    return "\n".join(filter(None, texts))


Role = Annotated[
    Literal["user", "assistant", "system", "developer", "tool", "function"], BeforeValidator(_role)
]
Content = Annotated[
    str,
    Field(max_length=MAX_CONTENT_CHARS),
    BeforeValidator(_text, json_schema_input_type=str | list[dict[str, Any] | str] | None),
]


def turn_key(user_id: str, session_id: str | None, turn_id: str) -> str:
    """A turn's identity."""
    return digest("turn", user_id, session_id, turn_id)


class Turn(Message):
    """One message of a chat. Facts come from `user` turns and, with an LLM, from what the `assistant` did."""

    user_id: Id
    role: Role
    content: Content
    turn_id: OptionalId = None
    session_id: OptionalId = None
    agent_id: OptionalId = None
    name: OptionalId = Field(None, description="The speaker.")
    timezone: OptionalZone = Field(None, description='The user\'s, so that "yesterday" is their yesterday.')
    timestamp: OptionalMoment = Field(None, description="ISO text, or epoch seconds or milliseconds.")
    metadata: Metadata = {}

    @property
    def digest(self) -> str:
        """Tells a redelivery from another turn under the same identity. A retry may be stamped anew."""
        return digest(self.user_id, self.role, self.content)


class TurnHeader(Record):
    """All that is known of an accepted turn except its text."""

    user_id: str
    turn_id: str
    session_id: str | None = None
    agent_id: str | None = None
    metadata: Metadata = {}
    at: datetime
    digest: str
    origin: Origin
    traceparent: str | None = None
    known_as: str | None = Field(None, description="Its key, once an erase has taken its session's id.")

    @cached_property
    def key(self) -> str:
        return self.known_as or turn_key(self.user_id, self.session_id, self.turn_id)


class AcceptedTurn(Record):
    """A turn with its identity and time settled."""

    header: TurnHeader
    turn: Turn

    @classmethod
    def of(
        cls, turn: Turn, origin: Origin, received: datetime, traceparent: str | None = None
    ) -> "AcceptedTurn":
        """Nothing is said later than it arrives, so a future timestamp cannot make a memory immortal."""
        at = turn.timestamp if turn.timestamp and turn.timestamp < received else received
        if turn.timezone:
            at = at.astimezone(time_zone(turn.timezone))
        turn_id = turn.turn_id or str(origin)
        header = TurnHeader(
            user_id=turn.user_id,
            turn_id=turn_id,
            session_id=turn.session_id,
            agent_id=turn.agent_id,
            metadata=turn.metadata,
            at=at,
            digest=turn.digest,
            origin=origin,
            traceparent=traceparent,
        )
        return cls(header=header, turn=turn.changed(turn_id=turn_id, timestamp=at))
