"""A golden set: conversations labelled with what should be remembered of them, one to a line."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from ebbing.schemas import Invalid, Moment, Record, Tier, Turn, decode, validate

SHIPPED = Path(__file__).parent / "data" / "golden.jsonl"
_START = datetime(2026, 1, 5, 9, tzinfo=UTC)
_GAP = timedelta(minutes=1)
_SITTING = timedelta(hours=6)

_Words = Annotated[str, StringConstraints(pattern=r"^[^|]+(\|[^|]+)*$")]


class _Label(Record):
    """A misspelt label must not pass as an absent one."""

    model_config = ConfigDict(extra="forbid")


class Expected(_Label):
    words: tuple[_Words, ...] = Field(min_length=1)
    tier: Tier
    safety: bool = False
    optional: bool = False
    event_date: date | None = None
    id: str | None = None
    replaces: str | None = None
    repeats: str | None = None

    def matches(self, text: str) -> bool:
        folded = text.casefold()
        return all(any(form in folded for form in word.casefold().split("|")) for word in self.words)


class LabelledTurn(_Label):
    role: str = "user"
    content: str
    name: str | None = None
    timestamp: Moment | None = None
    facts: tuple[Expected, ...] = ()
    never: tuple[Annotated[str, Field(min_length=1)], ...] = ()


class Conversation(_Label):
    id: str
    split: str = "test"
    turns: tuple[LabelledTurn, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        ids: set[str | None] = {None}
        for turn in self.turns:
            for fact in turn.facts:
                if unknown := {fact.replaces, fact.repeats} - ids:
                    raise ValueError(f"no earlier fact has the id {unknown.pop()!r}")
                ids.add(fact.id)
        return self

    def played(self, user_id: str) -> Iterator[Turn]:
        """A turn's id is its place. A long pause begins a new session."""
        at, session = _START - _GAP, 0
        for place, turn in enumerate(self.turns):
            before, at = at, turn.timestamp or at + _GAP
            session += abs(at - before) > _SITTING
            ids = {"user_id": user_id, "session_id": session, "turn_id": place, "timestamp": at}
            yield validate(Turn, turn.model_dump(include={"role", "content", "name"}) | ids)


def read_golden(path: Path = SHIPPED, split: str = "all") -> list[Conversation]:
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    conversations = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                conversations.append(decode(Conversation, line))
                list(conversations[-1].played("checked"))
        except Invalid as error:
            raise Invalid(f"{path}, line {number}: {error}") from None
    if not (chosen := [c for c in conversations if split in ("all", c.split)]):
        raise Invalid(f"{path} has no conversation" + f" in the split {split!r}" * (split != "all"))
    return chosen
