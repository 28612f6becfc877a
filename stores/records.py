"""What is stored beside memories. These models are the storage format."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from ebbing.schemas import Change, Offsets, Origin, Record, Reply

FORMAT_VERSION = 2

Kind = Literal["active", "closed", "outcome", "note"]
Family = Literal["memory", "outcome", "note"]
"""A key can change its kind, but never its family."""


class Meta(Record):
    """Of a data folder."""

    format: int = FORMAT_VERSION
    embedder: str
    multilingual: bool = False
    """False while text in other languages may have the vectors of the English model."""


class Generation(Record):
    """One Weaviate collection, which holds rows of one partition's users."""

    partition: int
    number: int
    embedder: str


class Layout(Record):
    """Where a partition's rows are. Readers take them from every generation, and writers use the last."""

    format: int = FORMAT_VERSION
    generations: tuple[Generation, ...] = ()
    whole: bool = False
    """Whether the last generation is thought to hold every user."""
    removed_at: datetime | None = None
    """When text was first removed from the last generation, whose files may still hold it."""
    older_removed_at: datetime | None = None
    """The same for the generations before it."""
    multilingual: bool = False
    seq_floor: int = 0
    """Above the `seq` of any user whose ledger was lost and whose events were all compacted away."""

    @property
    def readable(self) -> list[Generation]:
        """Without those whose vectors are an earlier model's."""
        return [each for each in self.generations if each.embedder == self.generations[-1].embedder]


class Ledger(Record):
    """A user's bookkeeping. It holds no text, and outlives an erase."""

    user_id: str
    number: int = 0
    """How many decisions have been made."""
    seq: int = 0
    erased: Offsets = {}
    """The erase marker."""
    counts: dict[str, int] = {}
    """Evictable memories by category."""
    closed_until: datetime | None = None
    """No superseded or evicted memory was valid after this."""

    # A cluster's reads are checked against the rest.
    floors: dict[Family, int] = {}
    """No version up to this one is alive."""
    checksums: dict[Family, int] = {}
    sizes: dict[Kind, int] = {}
    due: float | None = None
    """No row is due earlier."""


class Note(Record):
    """The answer to a request, or the end of a session."""

    key: str
    at: datetime
    number: int = 0
    """That of its decision."""
    reply: Reply | None = None
    offsets: Offsets = {}
    spared: tuple[Origin, ...] = ()
    """Of an erase: the turns that were accepted after it, but applied before it."""


class Decision(Record):
    """All that one batch of a user's commands does. Carrying it out takes no model."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    ledger: Ledger
    at: datetime
    changes: tuple[Change, ...] = ()
    vectors: dict[str, bytes] = {}
    notes: tuple[Note, ...] = ()
    deleted: tuple[str, ...] = ()
    tombstones: tuple[str, ...] = Field((), description="The deleted keys that are on `changes`.")
    marked: dict[str, Kind] = Field({}, description="The deleted keys that lie above their floor.")

    @property
    def erases(self) -> bool:
        return any(change.verb == "erased" for change in self.changes)

    @property
    def removes_text(self) -> bool:
        return any(change.verb in ("erased", "forgotten", "purged") for change in self.changes)
