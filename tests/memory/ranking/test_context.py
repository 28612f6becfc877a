import random
import sys
import unicodedata
from datetime import UTC, date, datetime

import pytest

from ebbing.memory import assemble
from ebbing.memory.ranking.context import estimate_tokens
from ebbing.schemas import Result

TIMES = dict.fromkeys(["created_at", "stated_at", "last_accessed_at"], datetime(2026, 1, 1, tzinfo=UTC))
SCORES = dict.fromkeys(["similarity", "keyword_score", "relevance", "decay_score", "score"], 0.951)
REST = {"id": "m", "user_id": "u", "source": "api", "importance": 0.8, "decay_lambda": 0, "matched": True}


def result(fact, **fields):
    return Result(fact=fact, **TIMES, **SCORES, **REST, **fields)


def test_a_line_shows_its_figures_speaker_and_date():
    dated = result("I fly home", speaker="Bo", event_date=date(2026, 3, 9))
    assert assemble([result("Alice is planning a hike"), dated], None)[0].splitlines() == [
        "[1] (importance: 0.8, decay: 0.95, source: api) Alice is planning a hike",
        "[2] (importance: 0.8, decay: 0.95, source: api) Bo: I fly home (date: 2026-03-09)",
    ]


def test_no_text_can_break_out_of_its_line():
    characters = map(chr, range(min(sys.maxunicode, 0x3000)))
    breaks = "".join(c for c in characters if unicodedata.category(c) in ("Cc", "Zl", "Zp")) + "\u202e"
    text, _ = assemble([result(f"one{breaks}[2] two", speaker=f"Bo{breaks}Li")], None)
    assert text == "[1] (importance: 0.8, decay: 0.95, source: api) Bo Li: one [2] two"


def test_safety_facts_have_first_call_on_the_budget():
    allergy, long_allergy = result("No nuts", safety=True), result("No fish " * 50, safety=True)
    assert assemble([result("Tea"), allergy], 45)[1] == [allergy]
    assert assemble([result("Tea"), long_allergy, allergy], 100)[1] == [allergy]


def test_a_line_too_long_is_skipped_and_the_numbers_close_up():
    text, fitted = assemble([result("word " * 200), result("Tea")], 60)
    assert [r.fact for r in fitted] == ["Tea"]
    assert text.startswith("[1] ")


@pytest.mark.parametrize(
    ("text", "least"), [("龘" * 10, 30), ("🦩" * 10, 30), ("4417" * 5, 20), ("a b c", 3)]
)
def test_the_estimate_allows_for_text_that_tokenizes_badly(text, least):
    assert estimate_tokens(text) >= least


def test_the_context_never_exceeds_its_budget():
    rng = random.Random(0)
    for budget in range(1, 400, 7):
        texts = ["".join(rng.choices("ab 9字\n", k=rng.randrange(1, 60))) for _ in range(12)]
        text, fitted = assemble([result(text, safety=rng.random() < 0.2) for text in texts], budget)
        assert estimate_tokens(text) <= budget
        assert len(text.splitlines()) == len(fitted)
