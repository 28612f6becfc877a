"""Unranked looks at a user's memories. None of them counts as a hit."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from ebbing.schemas import Invalid, Memory, NotFound, Query

from ..lifecycle.eviction import evictions
from ..lifecycle.forgetting_curve import DAY, valid_at
from ..lifecycle.transitions import evicted, status_at
from ..profile import Profile
from .filters import filter_tests
from .working_set import Floats, WorkingSet

FORECAST_DAYS = 30
Place = tuple[float, str]
Page = tuple[list[Memory], str | None]


def _place(query: Query) -> Place:
    """The cursor is a place in the order, so paging is steady while memories come and go."""
    if not query.cursor:
        return -math.inf, ""
    place, _, last_id = query.cursor.partition("_")
    try:
        return float(place), last_id
    except ValueError:
        raise Invalid("cursor: not the `next_cursor` of an earlier page") from None


def _page(places: Floats, memories: Sequence[Memory], query: Query, wanted: Callable[[Memory], bool]) -> Page:
    """In order of place, then id. Only as many are looked at as it takes to fill the page."""
    start, tests = _place(query), [wanted, *(test for _, test in filter_tests(query.filters))]
    rows = np.argsort(places)
    rows = rows[np.searchsorted(places[rows], start[0]) :]
    placed = (
        ((place, memory.id), memory)
        for place, tied in groupby(rows.tolist(), places.item)
        for memory in sorted(map(memories.__getitem__, tied), key=attrgetter("id"))
    )
    chosen = (pair for pair in placed if pair[0] > start and all(test(pair[1]) for test in tests))
    page = list(islice(chosen, query.top_n + 1))
    cursor = "{}_{}".format(*page[-2][0]) if len(page) > query.top_n else None
    return [memory for _, memory in page[: query.top_n]], cursor


def _as_of(memory: Memory, now: datetime, profile: Profile) -> Memory:
    status = status_at(memory, now, profile)
    return memory if status == memory.status else memory.changed(status=status)


def listing(memories: WorkingSet, query: Query, now: datetime, profile: Profile) -> Page:
    """Newest first: those with a wanted status, or those valid `at` a moment."""

    def wanted(memory: Memory) -> bool:
        return (
            valid_at(memory, query.at, profile)
            if query.at
            else status_at(memory, now, profile) in query.status
        )

    page, cursor = _page(-memories.columns.created, memories.memories, query, wanted)
    return [memory if query.as_stored else _as_of(memory, now, profile) for memory in page], cursor


def forecast(memories: WorkingSet, query: Query, now: datetime, profile: Profile) -> Page:
    """The evictor's dry run, soonest first: each memory as a sweep at `at` would leave it."""
    then = query.at or now + FORECAST_DAYS * DAY
    going = [evicted(memory, reason, then, profile) for memory, reason in evictions(memories, then, profile)]
    return _page(np.array([(memory.valid_to or then).timestamp() for memory in going]), going, query, bool)


def versions(memories: WorkingSet, memory_id: str | None, now: datetime, profile: Profile) -> list[Memory]:
    """A memory with all that it superseded and all that superseded it, oldest first."""
    found: dict[str, Memory] = {}
    waiting = [memory_id]
    while waiting:
        if (key := waiting.pop()) and key not in found and (memory := memories.get(key)):
            found[key] = _as_of(memory, now, profile)
            waiting += [*memory.supersedes, memory.superseded_by]
    if not found:
        raise NotFound("this user has no memory with that id")
    shown = (memory for memory in found.values() if not memory.hidden or memory.id == memory_id)
    return sorted(shown, key=lambda memory: (memory.created_at, memory.status != "superseded"))
