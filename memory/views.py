"""Unranked looks at a user's memories. None of them counts as a hit."""

import heapq
from collections.abc import Callable, Iterable
from datetime import datetime

from ebbing.schemas import Invalid, Memory, NotFound, Query

from .decay import DAY, valid_at
from .eviction import evictions
from .filters import filter_tests
from .lifecycle import evicted, status_at
from .profile import Profile
from .working_set import WorkingSet

FORECAST_DAYS = 30
Page = tuple[list[Memory], str | None]


def _page(memories: Iterable[Memory], query: Query, order: Callable[[Memory], float]) -> Page:
    """The cursor is a place in the order, so paging is steady while memories come and go."""
    tests = [test for _, test in filter_tests(query.filters)]
    placed = (((order(m), m.id), m) for m in memories if all(test(m) for test in tests))
    if query.cursor:
        place, _, last_id = query.cursor.partition("_")
        try:
            start = float(place), last_id
        except ValueError:
            raise Invalid("cursor: not the `next_cursor` of an earlier page") from None
        placed = (pair for pair in placed if pair[0] > start)
    page = heapq.nsmallest(query.top_n + 1, placed, key=lambda pair: pair[0])
    cursor = "{}_{}".format(*page[-2][0]) if len(page) > query.top_n else None
    return [memory for _, memory in page[: query.top_n]], cursor


def _as_of(memory: Memory, now: datetime, profile: Profile) -> Memory:
    status = status_at(memory, now, profile)
    return memory if status == memory.status else memory.changed(status=status)


def listing(memories: WorkingSet, query: Query, now: datetime, profile: Profile) -> Page:
    """Newest first: those with a wanted status, or those valid `at` a moment."""
    if query.at:
        chosen = (memory for memory in memories if valid_at(memory, query.at, profile))
    else:
        chosen = (memory for memory in memories if status_at(memory, now, profile) in query.status)
    page, cursor = _page(chosen, query, lambda memory: -memory.created_at.timestamp())
    return [memory if query.as_stored else _as_of(memory, now, profile) for memory in page], cursor


def forecast(memories: WorkingSet, query: Query, now: datetime, profile: Profile) -> Page:
    """The evictor's dry run, soonest first: each memory as a sweep at `at` would leave it."""
    then = query.at or now + FORECAST_DAYS * DAY
    going = (evicted(memory, reason, then, profile) for memory, reason in evictions(memories, then, profile))
    return _page(going, query, lambda memory: (memory.valid_to or then).timestamp())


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
    return sorted(found.values(), key=lambda memory: (memory.created_at, memory.status != "superseded"))
