"""Facts as proposed, memories as stored, and results as returned."""

from datetime import date
from typing import Any, Literal

from pydantic import AwareDatetime, Field

from .base import Record

Tier = Literal["immutable", "long", "short", "session"]
Status = Literal["active", "superseded", "evicted"]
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
    safety: bool = False
    speaker: str | None = Field(None, description="The `name` of the turn that stated it.")
    attribute: str | None = Field(None, description="The single-valued thing that it gives a value to.")


class HistoryEntry(Record):
    kind: HistoryKind
    at: AwareDatetime
    reason: str | None = None
    session_id: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    previous: str | None = Field(None, description="The text before a correction.")


class Memory(Fact):
    id: str
    user_id: str
    seq: int = Field(0, description="The `seq` of the last event that changed it.")
    status: Status = "active"
    pinned: bool = False
    superseded_by: str | None = None
    supersedes: tuple[str, ...] = ()
    source: str = Field(description="`api`, `local`, or `llm:` and the model's name.")
    source_turn_ids: tuple[str, ...] = ()
    session_id: str | None = None
    agent_id: str | None = None
    metadata: dict[str, Any] = {}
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
    matched: bool = Field(description="False when it is here only for being a safety fact or pinned.")
