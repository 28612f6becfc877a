import zlib
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pytest

from ebbing.memory import Category, Relation
from ebbing.models import LocalExtractor, MiniLM
from ebbing.profiles.loading import load_profile
from ebbing.schemas import Fact, Turn

AT = datetime(2025, 6, 18, tzinfo=UTC)
LINES = (Path(__file__).parent / "turns.psv").read_text(encoding="utf-8").splitlines()
LABELLED = [line.split("|") for line in LINES if not line.startswith("#")]


class HashedWords:
    name = "hashed-words"

    def __init__(self):
        self.embedded = 0

    async def embed(self, texts):
        self.embedded += len(texts)
        rows = np.full((len(texts), 200), 0.01, np.float32)
        for row, text in zip(rows, texts, strict=True):
            row[[zlib.crc32(word.encode()) % 200 for word in text.lower().split()]] = 1
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def minilm():
    return MiniLM()


@pytest.fixture(scope="module")
def extractor(minilm):
    return LocalExtractor(minilm, load_profile())


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "ebbing"


def turn(text, **fields):
    return Turn(**{"user_id": "u", "role": "user", "content": text, "timestamp": AT} | fields)


async def facts_of(extractor, text, **fields):
    [facts] = await extractor.extract([turn(text, **fields)], [])
    return facts


async def test_it_keeps_the_informative_sentences_in_the_users_words(extractor):
    [fact] = await facts_of(extractor, "Hello! We hiked up Ben Nevis yesterday. Any tips?", name="Ana")
    assert fact.fact == fact.quote == "We hiked up Ben Nevis yesterday."
    assert (fact.tier, fact.category, fact.speaker) == ("long", "event", "Ana")
    assert (fact.entities, fact.event_date) == (("Ben Nevis",), date(2025, 6, 17))


@pytest.mark.parametrize("role", ["assistant", "system", "tool"])
async def test_only_the_user_states_facts(extractor, role):
    assert await facts_of(extractor, "I live in Graz.", role=role) == []


async def test_few_turns_without_a_fact_are_stored(extractor):
    facts = await extractor.extract([turn(text) for tiers, text in LABELLED if tiers == "none"], [])
    assert sum(map(bool, facts)) / len(facts) < 0.1


async def test_nearly_all_facts_are_kept_and_tiered_rightly(extractor):
    labelled = [(tiers.split(), text) for tiers, text in LABELLED if tiers != "none"]
    facts = await extractor.extract([turn(text) for _, text in labelled], [])
    assert sum(map(bool, facts)) / len(facts) > 0.97
    right = [found[0].tier in tiers for found, (tiers, _) in zip(facts, labelled, strict=True) if found]
    assert sum(right) / len(facts) > 0.9


@pytest.mark.parametrize(
    ("text", "safety"),
    [
        ("I'm allergic to hazelnuts, what can I bake?", True),
        ("I'm worn out today and I have a celery allergy.", True),
        ("Hazelnuts are my favourite.", False),
        ("I can share the recipe if you like!", False),
    ],
)
async def test_only_an_allergy_is_a_safety_fact(extractor, text, safety):
    fact = await extractor.classify(text, AT)
    assert (fact.safety, fact.tier == "immutable") == (safety, safety)


@pytest.mark.parametrize(
    ("text", "tier"),
    [
        ("Made a quick trip to Bruges last week to see a client.", "long"),
        ("We had to return the rental van.", "long"),
        ("I ordered a kettle last week and it still hasn't arrived.", "short"),
        ("I have to return the rental van.", "short"),
        ("I'm unemployed right now.", "long"),
        ("I'm out of a job right now.", "long"),
        ("I'm at work right now.", "session"),
    ],
)
async def test_what_is_over_is_no_errand_and_a_lasting_state_is_no_mood(extractor, text, tier):
    assert (await extractor.classify(text, AT)).tier == tier


@pytest.mark.parametrize("text", ["Я работаю врачом.", "我吃素", "Tengo un gato."])
async def test_a_statement_in_another_language_is_kept(extractor, text):
    assert [(fact.fact, fact.tier) for fact in await facts_of(extractor, text)] == [(text, "long")]


@pytest.mark.parametrize("text", ["ok", "What if I were taller?", "Ines lives in Graz", "你好", "?"])
async def test_a_fact_given_directly_is_always_classified(extractor, text):
    assert (await extractor.classify(text, AT)).fact == text


async def test_none_of_a_long_document_is_lost(extractor):
    document = " ".join(f"Valve {n} opens at {n + 5} bar." for n in range(300))
    assert " ".join(fact.fact for fact in await facts_of(extractor, document)) == document


async def test_it_judges_that_both_facts_stay(extractor):
    assert await extractor.judge([(Fact(fact="a"), Fact(fact="b"))]) == [Relation.DISTINCT]


@pytest.mark.parametrize(
    ("profile", "text", "category", "tier"),
    [
        ("healthcare", "My insurance number is 7710-22.", "insurance", "immutable"),
        ("healthcare", "I'm allergic to amoxicillin.", "allergy", "immutable"),
        ("healthcare", "I had an operation on my knee.", "health", "long"),
        ("real-estate", "Our broker is Janet.", "broker", "long"),
        ("real-estate", "I prefer the Riverside school district.", "school_district", "long"),
        ("real-estate", "We need to buy urgently.", "urgency", "short"),
        ("helpdesk", "The printer is jammed again.", "ticket", "short"),
        ("helpdesk", "Why can't I log in?", "ticket", "short"),
        ("helpdesk", "I live in Graz.", "home", "long"),
    ],
)
async def test_a_shipped_profile_finds_its_categories(minilm, profile, text, category, tier):
    [fact] = await facts_of(LocalExtractor(minilm, load_profile(profile)), text)
    assert (fact.category, fact.tier) == (category, tier)


async def test_one_example_is_enough_for_a_category(minilm, cache):
    wine = Category(description="wine", examples=("I like a dry Riesling.",))
    profile = load_profile()
    extractor = LocalExtractor(minilm, profile.changed(categories=profile.categories | {"wine": wine}))
    assert (await extractor.classify("I love sweet Riesling.", AT)).category == "wine"


async def test_it_works_with_another_embedder_and_embeds_the_examples_once(cache):
    first, second = HashedWords(), HashedWords()
    await LocalExtractor(first, load_profile()).check()
    [fact] = await facts_of(LocalExtractor(second, load_profile()), "Thanks! I live in Graz.")
    assert fact.fact == "I live in Graz."
    assert second.embedded < 5 < first.embedded


async def test_a_damaged_or_unwritable_cache_costs_only_time(cache):
    cache.write_text("a file in the folder's place")
    assert await facts_of(LocalExtractor(HashedWords(), load_profile()), "I live in Graz.")
    cache.unlink()
    await LocalExtractor(HashedWords(), load_profile()).check()
    [saved] = cache.iterdir()
    saved.write_bytes(saved.read_bytes()[:200])
    assert await facts_of(LocalExtractor(HashedWords(), load_profile()), "I live in Graz.")
