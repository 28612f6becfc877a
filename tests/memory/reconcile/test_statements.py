import random
from datetime import date
from pathlib import Path

import pytest

from ebbing.memory import Relation, attribute_of, relate
from ebbing.schemas import Fact

LINES = (Path(__file__).parent / "pairs.psv").read_text(encoding="utf-8").splitlines()
PAIRS = [line.split("|") for line in LINES if not line.startswith("#")]


def fact(text, **fields):
    return Fact(fact=text, **{"safety": "allerg" in text} | fields)


def misjudged(label, allowed):
    judged = ((a, b, relate(fact(a), fact(b), 0.7)) for kind, a, b in PAIRS if kind == label)
    return [pair for pair in judged if pair[2] not in allowed]


def test_a_newer_value_is_an_update():
    assert misjudged("update", {Relation.UPDATE}) == []


def test_a_rewording_is_the_same_fact():
    assert misjudged("same", {Relation.SAME}) == []


def test_facts_that_are_both_true_are_neither_merged_nor_retired():
    assert misjudged("both", {Relation.DISTINCT, Relation.UNCLEAR}) == []


@pytest.mark.parametrize("newer", ["I live in Riga.", "I moved to Tartu."])
def test_speakers_never_confirm_or_update_each_other(newer):
    assert relate(fact("I live in Riga.", speaker="Ana"), fact(newer, speaker="Ben"), 1) is Relation.DISTINCT


def test_the_same_words_about_another_day_are_another_fact():
    first, second = (fact("I swam yesterday.", event_date=date(2025, 1, day)) for day in (1, 9))
    assert relate(first, second, 1) is not Relation.SAME


def test_only_a_denial_retires_a_safety_fact():
    dose = fact("I take 5 mg of warfarin.", safety=True)
    assert relate(dose, fact("I take 3 mg of warfarin."), 0.99) is Relation.UNCLEAR
    assert relate(dose, fact("I no longer take warfarin."), 0.8) is Relation.UPDATE


def test_a_passing_state_retires_nothing_that_lasts():
    assert relate(fact("I eat meat."), fact("I'm not eating meat.", tier="session"), 0.8) is Relation.UNCLEAR


def test_a_move_that_is_not_about_home_leaves_the_home():
    assert (
        relate(fact("I live in Riga."), fact("We moved to Azure.", category="work"), 0.2)
        is not Relation.UPDATE
    )


@pytest.mark.parametrize(
    ("older", "newer", "cosine", "relation"),
    [
        ("I have a trailer.", "I gave the trailer away.", 0.6, Relation.UNCLEAR),
        ("I am vegan.", "I eat bacon most days.", 0.4, Relation.UNCLEAR),
        ("I have a trailer.", "I sold my flute.", 0.2, Relation.DISTINCT),
        ("I like rowing.", "I like sailing.", 0.7, Relation.DISTINCT),
    ],
)
def test_only_what_may_have_ended_is_left_to_a_judge(older, newer, cosine, relation):
    assert relate(fact(older), fact(newer), cosine) is relation


def test_every_style_of_naming_the_speaker_gives_one_attribute():
    texts = ["I live in Riga.", "we just moved to oslo", "User lives in Bonn", "Ana lives in Pisa"]
    assert {attribute_of(fact(text, speaker="Ana")) for text in texts} == {"ana/i/home"}


def test_an_attribute_says_whose_it_is():
    homes = [fact("I live in Riga."), fact("My aunt lives in Riga."), fact("I live in Riga.", speaker="Ben")]
    assert len({attribute_of(home) for home in homes} - {None}) == 3


@pytest.mark.parametrize("text", ["I like figs.", "She lives in Riga.", "I might move to Riga.", "", "?!"])
def test_other_statements_have_no_attribute(text):
    assert attribute_of(fact(text)) is None


def test_any_jumble_of_words_is_itself_and_never_its_own_update():
    rng = random.Random(3)
    sentences = [text.split() for _, *texts in PAIRS for text in texts]
    words = [
        *(word for sentence in sentences for word in sentence),
        *[",", "'s", "?", "-", ";", "the", "a"] * 80,
    ]
    for _ in range(3000):
        original = rng.choice(sentences)
        kept = original[: rng.randint(0, len(original))]
        jumble, other = (
            fact(" ".join(kept + rng.choices(words, k=rng.randint(0, 4)))),
            fact(" ".join(original)),
        )
        assert relate(jumble, jumble, 1) is Relation.SAME
        assert {relate(jumble, other, 0.7), relate(other, jumble, 0.7)} <= set(Relation)
