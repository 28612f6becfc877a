import math
import random
from datetime import UTC, date, datetime, timedelta
from itertools import count

import pytest

from ebbing import load_profile
from ebbing.memory import Relation, born, ends_at, evictions, hardened, reconcile, retention, weakened
from ebbing.memory.lifecycle.transitions import MAX_HISTORY, confirmed
from ebbing.schemas import Fact, HistoryEntry

PROFILE = load_profile()
START = datetime(2026, 1, 1, tzinfo=UTC)
TIERS = ["immutable", "long", "short", "session"]
ids = count()


def day(n):
    return START + timedelta(days=n)


def memory(on=0, profile=PROFILE, fact="a fact", **fields):
    statement = HistoryEntry(kind="stated", at=day(on), turn_id=f"t{next(ids)}")
    return born(Fact(fact=fact, **fields), statement, profile, id=f"m{next(ids)}", user_id="u", source="api")


@pytest.mark.parametrize(
    ("tier", "decay_lambda", "days"),
    [("immutable", 0, None), ("long", 0.001, 365), ("short", 0.01, 30), ("session", 0.1, 1)],
)
def test_each_tier_has_its_curve_and_lifetime(tier, decay_lambda, days):
    new = memory(tier=tier)
    assert (new.decay_lambda, ends_at(new, PROFILE)) == (decay_lambda, days and day(days))
    assert retention(new, day(10)) == pytest.approx(math.exp(-10 * decay_lambda))


def test_trivia_fades_inside_its_lifetime_unless_it_was_recalled():
    trivia = memory(importance=0.1)
    assert evictions([trivia], day(119), PROFILE) == []
    assert evictions([trivia], day(120), PROFILE) == [(trivia, "faded")]
    assert evictions([hardened(trivia, day(1), PROFILE)], day(300), PROFILE) == []


def test_a_plan_lives_until_its_date_has_passed():
    plan = memory(tier="short", importance=0.1, event_date=date(2026, 6, 1))
    assert datetime(2026, 6, 2, tzinfo=UTC) <= ends_at(plan, PROFILE) <= datetime(2026, 6, 3, tzinfo=UTC)


def test_ten_hardenings_leave_lambda_at_a_power_of_the_factor():
    current = memory()
    for n in range(1, 11):
        current = hardened(current, day(n), PROFILE)
    assert (current.hit_count, current.decay_lambda) == (10, pytest.approx(0.001 * 0.9**10))


def test_of_two_equal_memories_the_one_recalled_weekly_outlives_the_other():
    ignored = recalled = memory(tier="short")
    for week in range(1, 9):
        recalled = hardened(recalled, day(7 * week), PROFILE)
    assert (ends_at(ignored, PROFILE), ends_at(recalled, PROFILE)) == (day(30), day(86))


def test_hardening_waits_an_hour_and_stops_until_the_fact_is_stated_again():
    current = hardened(memory(), day(1), PROFILE)
    assert hardened(current, day(1) + timedelta(minutes=59), PROFILE) == current
    for n in range(2, 40):
        current = hardened(current, day(n), PROFILE)
    assert current.hit_count == 20
    assert hardened(confirmed(current, memory(50), PROFILE), day(51), PROFILE).hit_count == 21


def test_recall_does_not_renew_a_session_memory_or_raise_a_lapsed_one():
    mood = memory(tier="session")
    assert hardened(mood, day(0.5), PROFILE).expires_at == day(1)
    assert hardened(mood, day(2), PROFILE) == mood


def test_wrong_feedback_also_stops_a_hardening_on_its_way():
    assert (
        hardened(weakened(memory(), day(1), PROFILE), day(1) - timedelta(seconds=1), PROFILE).hit_count == 0
    )


def test_the_cap_takes_the_oldest_session_memories_and_then_the_weakest():
    old_mood, mood = memory(0, tier="session", importance=1), memory(0.1, tier="session")
    weak, strong = memory(importance=0.3), memory(importance=0.9)
    spared = [memory(safety=True), memory(importance=0.1).changed(pinned=True)]
    going = evictions([strong, mood, weak, old_mood, *spared], day(0.5), PROFILE.changed(cap=1))
    assert [m for m, _ in going] == [old_mood, mood, weak]


def test_history_is_bounded_and_keeps_its_beginning():
    current = memory()
    for n in range(1, 100):
        current = confirmed(current, memory(n), PROFILE)
    assert len(current.history) == MAX_HISTORY
    assert (current.history[0].at, current.history[-1].at) == (day(0), day(99))


def test_retention_never_rises_with_age_and_the_immutable_never_decays():
    rng = random.Random(1)
    for _ in range(500):
        current = memory(tier=rng.choice(TIERS), importance=rng.random())
        for n in range(rng.randrange(4)):
            current = hardened(current, day(n / 5), PROFILE)
        curve = [retention(current, day(age)) for age in sorted(rng.uniform(0, 5000) for _ in range(6))]
        assert curve == sorted(curve, reverse=True) and curve[0] <= 1
        if current.tier == "immutable":
            assert curve == [1] * 6 and ends_at(current, PROFILE) is None


def test_in_any_order_of_arrival_each_moment_has_the_value_that_was_stated_last():
    for seed in range(200):
        rng, store = random.Random(seed), {}
        days = rng.sample(range(100), 5)
        for on in days:
            new = memory(on, fact=str(on))
            rivals = [(m, Relation.UPDATE) for m in store.values() if ends_at(m, PROFILE) > new.created_at]
            store |= {step.memory.id: step.memory for step in reconcile(new, rivals, PROFILE)}
        for moment in range(min(days), 101):
            valid = [m.fact for m in store.values() if m.created_at <= day(moment) < ends_at(m, PROFILE)]
            assert valid == [str(max(on for on in days if on <= moment))]
