"""Facts as proposed, memories as stored, and results as returned."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field

from .base import Record

Tier = Literal["immutable", "long", "short", "session"]
Status = Literal["active", "superseded", "evicted"]
Part = Literal["safety", "instruction", "pinned", "profile", "match"]
HistoryKind = Literal["stated", "corrected", "superseded", "evicted", "restored"]


class Fact(Record):
    """One statement, classified."""

    fact: str
    quote: str | None = Field(None, description="The user's words that support the fact.")
    tier: Tier = "long"
    category: str = "other"
    importance: float = Field(0.5, ge=0, le=1)
    entities: tuple[str, ...] = ()
    event_date: date | None = None
    event_span: tuple[date, date] | None = Field(
        None, description="The first and last day, when only a week, a month or a year was named."
    )
    safety: bool = False
    speaker: str | None = Field(None, description="The `name` of the turn that stated it.")
    role: Literal["user", "assistant"] = Field("user", description="Whose statement it is.")
    attribute: str | None = Field(None, description="A topic, such as home, whose facts are always compared.")

    @property
    def event_days(self) -> tuple[date, date] | None:
        return (self.event_date, self.event_date) if self.event_date else self.event_span


class Finding(Fact):
    """A fact from a turn, with what its extractor concluded about the memories that it was shown."""

    replaces: tuple[str, ...] = Field((), description="The ids of those that it ends, or asks to forget.")
    repeats: str | None = None
    forget: bool = Field(False, description="It is no fact, but the user's request to forget some.")
    about_turn: str | None = Field(
        None, description='The turn that such a request means by "what I just said".'
    )
    garbled: bool = Field(
        False, description="The user's words stand in for the extractor's, whose verdicts fall."
    )


class HistoryEntry(Record):
    kind: HistoryKind
    at: AwareDatetime
    reason: str | None = None
    session_id: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    previous: str | None = Field(None, description="The text before a correction.")
    since: AwareDatetime | None = Field(None, description="When a memory that is restored had ended.")


class Memory(Fact):
    id: str
    user_id: str
    seq: int = Field(0, description="The `seq` of the last event that changed it.")
    status: Status = "active"
    pinned: bool = False
    superseded_by: str | None = None
    supersedes: tuple[str, ...] = ()
    outdates: tuple[str, ...] = Field(
        (), description="Older memories that it may have replaced. It leads them."
    )
    hidden: bool = Field(False, description="The user asked in a chat to forget it.")
    source: str = Field(description="`api`, `local`, or `llm:` and the model's name.")
    source_turn_ids: tuple[str, ...] = ()
    session_id: str | None = None
    agent_id: str | None = None
    metadata: dict[str, Any] = {}
    other_metadata: tuple[dict[str, Any], ...] = Field((), description="That of its other statements.")
    created_at: AwareDatetime = Field(description="When it was first stated.")
    stated_at: AwareDatetime = Field(description="When it was last stated.")
    last_accessed_at: AwareDatetime = Field(description="When it was last stated or recalled.")
    valid_to: AwareDatetime | None = None
    expires_at: AwareDatetime | None = None
    evicted_at: AwareDatetime | None = None
    decay_lambda: float = Field(ge=0)
    hit_count: int = 0
    recalled_at: tuple[AwareDatetime, ...] = Field((), description="Its hardenings since it was last stated.")
    hardened_at: AwareDatetime | None = Field(None, description="The last hardening or `wrong` feedback.")
    history: tuple[HistoryEntry, ...] = ()


class Result(Memory):
    """A memory with the parts of its score."""

    similarity: float = Field(description="Cosine between the query and the memory.")
    keyword_score: float = Field(description="BM25, as a share of the best match.")
    relevance: float = Field(description="How well it matches, before forgetting.")
    decay_score: float = Field(description="Retention: 1 when fresh, falling towards 0.")
    score: float
    matched: bool = Field(description="Whether it answers the query. Only a match counts as a hit.")
    part: Part = Field("match", description="Where it stands in a context.")

    @classmethod
    def of(cls, memory: Memory, scores: dict[str, Any]) -> Self:
        """Made as unpickling would. Checking the memory again would cost as much as a tenth of a query."""
        result, fields = cls.__new__(cls), vars(memory) | scores
        result.__setstate__(
            {
                "__dict__": fields,
                "__pydantic_fields_set__": set(fields),
                "__pydantic_extra__": None,
                "__pydantic_private__": None,
            }
        )
        return result
