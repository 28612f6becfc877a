"""Paging gives every wanted memory once, in order, whatever the page size."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from ebbing import load_profile
from ebbing.memory import WorkingSet, born, forecast, listing
from ebbing.schemas import Fact, HistoryEntry, Query

NOW, PROFILE = datetime(2030, 6, 1, tzinfo=UTC), load_profile()


def paged(view, memories, **query):
    found, cursor = [], None
    while True:
        page, cursor = view(memories, Query(user_id="u", cursor=cursor, **query), NOW, PROFILE)
        found += [memory.id for memory in page]
        if not cursor:
            return found


@pytest.mark.parametrize("seed", range(5))
def test_pages_join_up_through_ties_filters_and_lapsed_memories(seed):
    chance, memories = random.Random(seed), WorkingSet(PROFILE)
    stored = [
        born(
            Fact(fact="a fact", tier=chance.choice(["long", "short"])),
            HistoryEntry(kind="stated", at=NOW - timedelta(days=chance.choice([1, 2, 2.5, 20, 45]))),
            PROFILE,
            id=f"{chance.random()}",
            user_id="u",
            source="api",
        )
        for _ in range(60)
    ]
    memories.put(stored, np.zeros((len(stored), 4), np.float32))
    newest_first = sorted(stored, key=lambda memory: (NOW - memory.created_at, memory.id))
    short = [memory for memory in newest_first if memory.tier == "short"]
    size = chance.randint(1, 9)

    assert paged(listing, memories, top_n=size) == [m.id for m in newest_first if m.expires_at > NOW]
    wanted = {"status": ["active", "evicted"], "filters": {"tier": "short"}}
    assert paged(listing, memories, top_n=size, **wanted) == [memory.id for memory in short]
    soonest_first = sorted(short, key=lambda memory: (memory.expires_at, memory.id))
    assert paged(forecast, memories, top_n=size) == [memory.id for memory in soonest_first]
    assert paged(listing, WorkingSet(PROFILE)) == paged(forecast, WorkingSet(PROFILE)) == []
