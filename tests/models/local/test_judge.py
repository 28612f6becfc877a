"""The pairs of `edge-cases.psv` are among the training examples, so they only guard against regressions."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ebbing import load_profile
from ebbing.memory import Relation, attribute_of, born, guarded, settle, settled
from ebbing.models import LocalExtractor, MiniLM
from ebbing.schemas import HistoryEntry

AT, PROFILE = datetime(2026, 1, 1, tzinfo=UTC), load_profile()
PAIRS = Path(__file__).parents[3] / "tools/training/pairs/edge-cases.psv"
EXTRACTOR = LocalExtractor(MiniLM(), PROFILE)


async def memory(text, **fields):
    fact = settle(await EXTRACTOR.classify(text, AT), PROFILE)
    fact = fact.changed(attribute=attribute_of(fact))
    return born(
        fact, HistoryEntry(kind="stated", at=AT), PROFILE, id=text, user_id="u", source="api"
    ).changed(**fields)


async def relation(older, newer, **fields):
    old, new = await memory(older, agent_id="travel"), await memory(newer, **fields)
    return settled(old, new, 0, "rules") or guarded((await EXTRACTOR.judge([(old, new)]))[0], old, new)


async def test_the_edge_cases():
    rows = [line.split("|") for line in PAIRS.read_text("utf-8").splitlines()]
    labels, given = (
        Counter(row[0] for row in rows),
        Counter([(row[0], await relation(*row[1:])) for row in rows]),
    )
    assert given["distinct", "update"] + given["distinct", "same"] + given["update", "same"] <= 2
    assert given["update", "update"] > 0.85 * labels["update"]
    assert given["same", "same"] > 0.8 * labels["same"]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("I live in Naples.", "I live in fear of spiders."),
        ("I live in Paris.", "I live in Montmartre."),
        ("I live in Chicago.", "I live in Evanston."),
        ("I live in Ottawa.", "I moved to Kubernetes."),
        ("I live in Bristol.", "I lived in Sheffield."),
        ("I work at Siemens.", "I work at night."),
        ("I swam 2 km.", "I swam 3 km."),
        ("I take 5 mg of warfarin.", "I take 3 mg of warfarin."),
        ("I'm allergic to eggs.", "I'm not allergic to milk."),
    ],
)
async def test_in_doubt_both_stay(older, newer):
    assert await relation(older, newer) in (Relation.DISTINCT, Relation.UNCLEAR)


@pytest.mark.parametrize(
    ("older", "newer", "verdict"),
    [
        ("I drive a Toyota.", "The taxi this morning was a Subaru.", Relation.DISTINCT),
        ("I live in Porto.", "Remind me to wrap the kettle tomorrow.", Relation.DISTINCT),
        ("I'm vegetarian", "I had a steak", Relation.UNCLEAR),
    ],
)
async def test_an_occasion_casts_doubt_only_on_what_it_is_about(older, newer, verdict):
    assert await relation(older, newer) is verdict


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("I live in Munich.", "I live in Seville."),
        ("I work at a florist.", "I work at the post office now."),
        ("I'm allergic to eggs.", "I'm not allergic to eggs anymore."),
        ("I take warfarin.", "I no longer take warfarin."),
        ("Always answer in French.", "From now on, answer in English."),
        ("Call me Kit.", "Call me Katherine."),
    ],
)
async def test_an_explicit_change_or_a_plain_new_value_is_an_update(older, newer):
    assert await relation(older, newer) is Relation.UPDATE


async def test_what_was_told_to_one_agent_does_not_retire_what_was_told_to_another():
    assert await relation("My budget is 900.", "My budget is 45.", agent_id="travel") is Relation.UPDATE
    assert await relation("My budget is 900.", "My budget is 45.", agent_id="gifts") is Relation.UNCLEAR


async def test_speakers_never_confirm_or_update_each_other():
    for newer in ("I live in Riga.", "I moved to Tartu."):
        assert await relation("I live in Riga.", newer, speaker="Ben") is Relation.DISTINCT
