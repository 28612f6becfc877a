from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from ebbing.memory import Category
from ebbing.models import LocalExtractor, MiniLM, Multilingual
from ebbing.profiles.loading import load_profile
from ebbing.schemas import Turn

AT = datetime(2025, 6, 18, tzinfo=UTC)
LINES = (Path(__file__).parent / "turns.psv").read_text(encoding="utf-8").splitlines()
LABELLED = [line.split("|") for line in LINES if not line.startswith("#")]


@pytest.fixture(scope="module")
def minilm():
    return MiniLM(others=Multilingual(None))


@pytest.fixture(scope="module")
def extractor(minilm):
    return LocalExtractor(minilm, load_profile())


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
    assert sum(map(bool, facts)) / len(facts) > 0.96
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
async def test_an_allergy_in_passing_is_a_safety_fact(extractor, text, safety):
    fact = await extractor.classify(text, AT)
    assert (fact.safety, fact.tier == "immutable") == (safety, safety)


@pytest.mark.parametrize(
    ("text", "tier"),
    [
        ("Made a quick trip to Bruges last week to see a client.", "long"),
        ("We had to return the rental van.", "long"),
        ("My kettle order still hasn't arrived.", "short"),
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


@pytest.mark.parametrize("lead", ["Remember this: ", "Please note that ", "Don't forget, "])
async def test_a_fact_that_the_user_asks_to_keep_is_kept(extractor, lead):
    [fact] = await facts_of(extractor, f"{lead}I like salted liquorice.")
    assert (fact.category, fact.forget) == ("preference", False)


async def test_a_stalling_answer_is_no_fact(extractor):
    assert await extractor.extract([turn("hang on")], [turn("Which songs?", role="assistant")]) == [[]]


async def test_a_long_document_leaves_only_the_users_own_words(extractor):
    document = " ".join(f"Valve {n} opens at {n + 5} bar." for n in range(300))
    facts = await facts_of(extractor, f"I'm allergic to sesame. Please summarise this manual:\n\n{document}")
    assert [fact.fact for fact in facts] == ["I'm allergic to sesame."]


@pytest.mark.parametrize(
    "text",
    [
        "My son has a severe sesame allergy",
        "I went into anaphylactic shock after a wasp sting",
        "I'm coeliac",
        "Prawns make my throat close up",
        "no nuts im allergic",
        "I don't eat crab because I'm allergic",
        "Don't forget my nut allergy",
        "I'm allergic to kiwi, is pavlova safe?",
        "I'm allergic to iodine at work",
        "Not sure if I mentioned I'm allergic to celery",
        "I have a pacemaker.",
        "oh also ive got a pacemaker",
        "on insulin since march",
        "I use a wheelchair.",
        "three years sober today",
        "Ich habe eine Erdnussallergie",
        "Je suis allergique aux arachides",
        "Tenho alergia a camarão",
        "У меня аллергия на орехи",
        "我对花生过敏",
        "私は卵アレルギーです",
        "땅콩 알레르기가 있어요",
    ],
)
async def test_what_could_hurt_is_a_safety_fact(extractor, text):
    assert [fact.safety for fact in await facts_of(extractor, text)] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "I love peanuts",
        "I'm allergic to Mondays",
        "I'm not allergic to nuts",
        "I outgrew my egg allergy",
        "Am I allergic to dust?",
        "What causes anaphylaxis?",
        "I work at an allergy clinic",
        "The allergy field is optional",
        "I bought a hypoallergenic pillow",
        "Ich bin nicht allergisch gegen Nüsse",
        "No soy alérgico a nada",
    ],
)
async def test_a_mention_is_no_safety_fact(extractor, text):
    assert not any(fact.safety for fact in await facts_of(extractor, text))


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


async def test_one_example_is_enough_for_a_category(minilm):
    wine = Category(description="wine", examples=("I like a dry Riesling.",))
    profile = load_profile()
    extractor = LocalExtractor(minilm, profile.changed(categories=profile.categories | {"wine": wine}))
    assert (await extractor.classify("I love sweet Riesling.", AT)).category == "wine"
