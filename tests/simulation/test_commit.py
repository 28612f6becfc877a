"""Owners that stall, die, write late and read stale, on seeded schedules."""

import logging
import math
from collections import Counter

import pytest

from simulation import Broken, simulate
from simulation.kafka import Broker

SEEDS = 200


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch, caplog):
    caplog.set_level(logging.CRITICAL, "ebbing")
    monkeypatch.setattr("ebbing.models.pacing.Pacer.slice_seconds", math.inf)
    # Users here are small, and the larger ones' way through the vector search must be taken too.
    monkeypatch.setattr("ebbing.streams.commit.owner.READ_WHOLE_ROWS", 3)
    monkeypatch.setattr("ebbing.stores.repository.SHORTLIST", 1)


def broken(seeds, **options):
    """For each promise that was broken, the seeds that broke it."""
    found = {}
    for seed in seeds:
        try:
            simulate(seed, **options)
        except Broken as promise:
            found.setdefault(str(promise), []).append(seed)
    return found


@pytest.mark.parametrize("first", range(0, SEEDS, 50))
def test_no_schedule_breaks_a_promise(first):
    assert broken(range(first, first + 50)) == {}


def test_a_seed_decides_the_whole_run():
    assert simulate(7) == simulate(7) != simulate(8)
    verbs = Counter(change.verb for seed in range(3) for change in simulate(seed))
    assert verbs.keys() >= {"added", "confirmed", "reinforced", "forgotten", "erased", "applied"}


def test_a_late_write_undoes_an_erase_once_readers_stop_checking(monkeypatch):
    monkeypatch.setattr("ebbing.stores.projection.matches", lambda *_: True)
    monkeypatch.setattr(
        "ebbing.stores.projection.alive", lambda _, rows: [*{r.key: r for r in rows if r.body}.values()]
    )
    assert "an erased or forgotten fact came back" in broken(range(10), faults=["late", "kill"])


def test_two_owners_both_decide_once_the_broker_stops_fencing(monkeypatch):
    monkeypatch.setattr(Broker, "fences", False)
    assert "a fact is missing" in broken(range(15), faults=["stall", "late"])
