"""One user's memories in RAM: numpy columns, and an inverted index over them."""

import math
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.schemas import Memory

from ..english.names import Link, links
from ..english.terms import terms
from ..lifecycle.forgetting_curve import ends_at
from ..lifecycle.transitions import rewritten_at, said_at
from ..profile import INSTRUCTION, Profile
from ..text_cache import text_cache

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Vectors = NDArray[np.float32]

# On these grids every partial sum of a dot product of unit vectors is exact in float32, so a cosine does
# not depend on the order in which BLAS adds, which varies with a row's position. It costs about 0.0002.
_MEMORY_GRID = 2**12
_QUERY_GRID = 2**11

REACH = 2
_CONVERSATION_PAUSE_SECONDS = 3_600

# No term begins with one of these, so they share the index.
SPEAKER, ENTITY, LINK, OUTDATES = ">", "@", "=", "^"

# "We moved to Graz" answers "Where do I live?" without sharing a word with it.
_ASKED_AS = {"home": terms("live"), "work": terms("work job"), "health": terms("meds medication medicine")}

_CONSTRAINTS = ("preference", "health")
_EVENTS = ("event", "plan")
_DESCRIBES = {"identity": 1, "home": 1, "work": 1, "other": 0.7, "event": 0.4, "plan": 0.4, "state": 0.2}

# As measured with tracemalloc on memories decoded from JSON.
_MEMORY_BYTES = 4_200
_ENTRY_BYTES = 700
_KEY_BYTES = 180


class Columns(NamedTuple):
    """Times are POSIX seconds."""

    active: Floats
    leads: Floats
    """Whether it is a safety fact, an instruction or pinned."""
    created: Floats
    stated: Floats
    accessed: Floats
    ends: Floats
    decay_lambda: Floats
    importance: Floats
    event_first: Floats
    event_last: Floats
    """Days as ordinals, or NaN."""
    session: Floats
    """A hash, or NaN for a memory that came from no turn and no session."""
    has_speaker: Floats
    has_entities: Floats
    has_topic: Floats
    constrains: Floats
    """Whether it is a preference or a constraint, which bears on requests that share no word with it."""
    is_event: Floats
    category: Floats
    """A hash."""
    describes: Floats
    """How much it says about who the user is."""
    superseded: Floats
    rewritten: Floats


class Layout(NamedTuple):
    """Where each row was said. Turns take consecutive slots; `REACH` empty ones flank a conversation."""

    slot: Rows
    conversation: Rows
    slots: int
    shares_turns: bool
    shares_conversations: bool
    """Whether any two rows do. Memories that were stored directly have no neighbours to draw on."""


def _on_grid(vectors: Vectors, grid: int) -> Vectors:
    scaled = np.multiply(vectors, grid, dtype=np.float32)
    np.rint(scaled, out=scaled)
    scaled /= grid
    return scaled


def _size(memory: Memory) -> int:
    texts = sys.getsizeof(memory.fact) + sys.getsizeof(memory.quote)
    metadata = 6 * len(repr((memory.metadata, memory.other_metadata))) if memory.metadata else 0
    return _MEMORY_BYTES + texts + metadata + _ENTRY_BYTES * len(memory.history)


@text_cache(64)
def _speaker_keys(speaker: str) -> tuple[str, ...]:
    return tuple(SPEAKER + term for term in terms(speaker))


_indexed = attrgetter("fact", "speaker", "entities", "category", "outdates")


def _keys(memory: Memory, its_links: Sequence[Link]) -> set[str]:
    keys = {*terms(memory.fact), *(OUTDATES + key for key in memory.outdates)}
    keys.update(_ASKED_AS.get(memory.category, ()))
    if memory.speaker:
        keys.update(_speaker_keys(memory.speaker))
    for name in map(terms, memory.entities):
        keys.update(name)
        if len(name) == 1:
            keys.add(ENTITY + name[0])
    for link in its_links:
        keys.update(LINK + term for term in (link.role, *link.name))
    return keys


def _leads(memory: Memory) -> bool:
    return memory.safety or memory.pinned or memory.category == INSTRUCTION


def _describes(memory: Memory) -> float:
    if _leads(memory):
        return 0
    lasting = memory.tier in ("immutable", "long") and memory.role == "user"
    return memory.importance * (_DESCRIBES.get(memory.category, 0.9) if lasting else 0.2)


def _session(memory: Memory) -> float:
    return hash(memory.session_id) % 2**53 if memory.session_id or memory.source_turn_ids else math.nan


def _lay_out(session: Floats, created: Floats) -> Layout:
    order = np.lexsort((created, session))
    pause = np.diff(created[order], prepend=-math.inf)
    opens = (np.diff(session[order], prepend=math.nan) != 0) | (pause > _CONVERSATION_PAUSE_SECONDS)
    slot, conversation = np.empty((2, len(order)), np.intp)
    slot[order] = np.cumsum(np.where(opens, REACH + 1, pause > 0))
    conversation[order] = np.cumsum(opens) - 1
    slots = int(slot[order[-1]]) + REACH + 1
    return Layout(slot, conversation, slots, not (opens | (pause > 0)).all(), not opens.all())


class WorkingSet:
    """Rows are dense: a removal moves the last row into the gap."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.memories: list[Memory] = []
        self._rows: dict[str, int] = {}
        self._postings: dict[str, array[int]] = {}
        self._table: Floats = np.empty((len(Columns._fields), 0))
        self._vectors: Vectors = np.empty((0, 0), np.float32)
        self._links: dict[int, list[Link]] = {}
        self._layout: Layout | None = None
        self._columns: Columns | None = None
        self._bytes = self._spoken = 0

    def __len__(self) -> int:
        return len(self.memories)

    def __iter__(self) -> Iterator[Memory]:
        return iter(self.memories)

    def get(self, memory_id: str) -> Memory | None:
        row = self._rows.get(memory_id)
        return None if row is None else self.memories[row]

    def row(self, memory_id: str) -> int | None:
        return self._rows.get(memory_id)

    @property
    def nbytes(self) -> int:
        index = _KEY_BYTES * len(self._postings)
        return _MEMORY_BYTES + self._bytes + index + self._table.nbytes + self._vectors.nbytes

    @property
    def columns(self) -> Columns:
        """Views of the table, so an update shows in them."""
        if self._columns is None:
            self._columns = Columns(*self._table[:, : len(self)])
        return self._columns

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            self._layout = _lay_out(self.columns.session, self.columns.created)
        return self._layout

    def likeness(self, row: int, other: int) -> float:
        return float(self._vectors[row].astype(np.float64) @ self._vectors[other])

    def likeness_to_any(self, row: int, others: Sequence[int]) -> float:
        return float(np.vecdot(self._vectors[others], self._vectors[row]).max(initial=0))

    def links(self, term: str, among: Mask) -> set[Link]:
        """The links of the memories that use the term as a role or in a name."""
        return {
            link for row in self._postings.get(LINK + term, ()) if among[row] for link in self._links[row]
        }

    def rewound(self, memories: Sequence[Memory], vectors: Vectors) -> "WorkingSet":
        """A copy in which these stand in for the memories with their ids."""
        copy = WorkingSet(self.profile)
        copy.put([*self.memories, *memories], np.concatenate([self._vectors[: len(self)], vectors]))
        return copy

    @property
    def has_speakers(self) -> bool:
        return self._spoken > 0

    def count(self, key: str) -> int:
        return len(self._postings.get(key, ()))

    def cosines(self, vector: Vectors) -> Floats:
        # Row by row: for `@`, BLAS starts threads that go on spinning, on the cores of the next embedding.
        cosines: Vectors = np.vecdot(self._vectors[: len(self)], _on_grid(vector, _QUERY_GRID))
        return cosines.astype(np.float64)

    def having(self, key: str) -> Rows:
        return np.array(self._postings.get(key, ()), np.intp)

    def put(self, memories: Sequence[Memory], vectors: Vectors) -> None:
        """Insert, or replace by id."""
        latest = {memory.id: place for place, memory in enumerate(memories)}
        if not latest:
            return
        vectors = _on_grid(vectors, _MEMORY_GRID)
        if len(latest) < len(memories):
            memories, vectors = [memories[place] for place in latest.values()], vectors[list(latest.values())]
        self.remove(latest)
        start, end = len(self), len(self) + len(memories)
        if end > len(self._vectors):
            self._resize(max(end, start + start // 4 + 4), vectors.shape[1])
        self._vectors[start:end] = vectors
        self._table[:, start:end] = np.array([self._values(memory) for memory in memories], np.float64).T
        for row, memory in enumerate(memories, start):
            self._index(memory, row)
        self.memories += memories
        self._bytes += sum(map(_size, memories))
        self._columns = None

    def update(self, memory: Memory) -> None:
        """Replace a memory, keeping its vector."""
        row = self._rows[memory.id]
        old = self.memories[row]
        if _indexed(old) != _indexed(memory):
            self._unindex(old, row)
            self._index(memory, row)
        if (old.created_at, _session(old)) != (memory.created_at, _session(memory)):
            self._layout = None
        self._table[:, row] = self._values(memory)
        self.memories[row] = memory
        self._bytes += _size(memory) - _size(old)

    def remove(self, ids: Iterable[str]) -> None:
        """Ids that are not here are ignored."""
        for memory_id in list(ids):
            if (row := self._rows.get(memory_id)) is None:
                continue
            self._bytes -= _size(self.memories[row])
            self._unindex(self.memories[row], row)
            moved, last = self.memories.pop(), len(self)
            if row != last:
                self._unindex(moved, last)
                self._index(moved, row)
                self.memories[row] = moved
                self._table[:, row], self._vectors[row] = self._table[:, last], self._vectors[last]
        if len(self) < len(self._vectors) // 4:
            self._resize(len(self), self._vectors.shape[1])
        self._columns = None

    def _resize(self, capacity: int, dimensions: int) -> None:
        table, vectors = np.empty((len(self._table), capacity)), np.empty((capacity, dimensions), np.float32)
        if used := len(self):
            table[:, :used], vectors[:used] = self._table[:, :used], self._vectors[:used]
        self._table, self._vectors = table, vectors

    def _values(self, memory: Memory) -> tuple[float, ...]:
        end, days = ends_at(memory, self.profile), memory.event_days
        return (
            memory.status == "active",
            _leads(memory),
            memory.created_at.timestamp(),
            said_at(memory).timestamp(),
            memory.last_accessed_at.timestamp(),
            -math.inf if memory.hidden else end.timestamp() if end else math.inf,
            memory.decay_lambda,
            memory.importance,
            *((days[0].toordinal(), days[1].toordinal()) if days else (math.nan, math.nan)),
            _session(memory),
            bool(memory.speaker),
            bool(memory.entities),
            bool(memory.attribute),
            memory.category in _CONSTRAINTS and memory.importance >= 0.5,
            memory.category in _EVENTS,
            hash(memory.category) % 2**53,
            _describes(memory),
            memory.status == "superseded" and not memory.hidden,
            rewritten.timestamp() if (rewritten := rewritten_at(memory)) else -math.inf,
        )

    def _index(self, memory: Memory, row: int) -> None:
        self._rows[memory.id], self._layout = row, None
        self._spoken += bool(memory.speaker)
        if its_links := links(memory):
            self._links[row] = its_links
        for key in _keys(memory, its_links):
            if key in self._postings:
                self._postings[key].append(row)
            else:
                self._postings[key] = array("i", (row,))

    def _unindex(self, memory: Memory, row: int) -> None:
        del self._rows[memory.id]
        self._spoken -= bool(memory.speaker)
        self._layout = None
        for key in _keys(memory, self._links.pop(row, ())):
            self._postings[key].remove(row)
            if not self._postings[key]:
                del self._postings[key]
