"""What is stored beside memories. These models are the storage format."""

from datetime import datetime

from ebbing.schemas import Change, Offsets, Record, Reply

FORMAT_VERSION = 1


class Meta(Record):
    format: int = FORMAT_VERSION
    embedder: str
    ready: bool = True
    """False while a rebuild or a re-embedding is under way."""
    multilingual: bool = False
    """False while text in other languages may have the vectors of the English model."""
    seq_floor: int = 0
    """A rebuild cannot know the `seq` of users whose events were all compacted away; this is above it."""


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


class Note(Record):
    """The answer to a request, or the end of a session."""

    key: str
    at: datetime
    reply: Reply | None = None
    offsets: Offsets = {}


class Decision(Record):
    """All that one batch of commands does. Once it is carried out, only its ledger is kept."""

    ledger: Ledger
    at: datetime | None = None
    """Set until it has been carried out."""
    changes: tuple[Change, ...] = ()
    notes: tuple[Note, ...] = ()
    deleted: tuple[str, ...] = ()
    tombstones: tuple[str, ...] = ()
