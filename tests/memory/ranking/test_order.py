import math
import random
import tracemalloc
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from ebbing.memory import Language, WorkingSet, born, context, embedded_text, explain, rank
from ebbing.models import MiniLM
from ebbing.profiles.loading import load_profile
from ebbing.schemas import Fact, HistoryEntry, Memory, Query

NOW = datetime(2026, 6, 17, 12, tzinfo=UTC)
PROFILE = load_profile()
POLICIES = ["balanced", "product", "blend"]
ASKED = np.eye(64, dtype=np.float32)[0]


def ago(days):
    return NOW - timedelta(days=days)


def memory(text, days=0, session=None, **fields):
    fact = Fact(fact=text, **{name: fields.pop(name) for name in list(fields) if name in Fact.model_fields})
    statement = HistoryEntry(kind="stated", at=ago(days), session_id=session)
    return born(fact, statement, PROFILE, id=text, user_id="u", source="api").changed(**fields)


def placed(*pairs):
    """Memories at given cosines from the query, and otherwise unlike each other."""
    vectors = np.zeros((len(pairs), len(ASKED)), np.float32)
    for row, (_, cosine) in enumerate(pairs):
        vectors[row, [0, row + 1]] = cosine, math.sqrt(1 - cosine**2)
    memories = WorkingSet(PROFILE)
    memories.put([m for m, _ in pairs], vectors)
    return memories


def results(memories, q="query", policy="balanced", view="search", vector=ASKED, **fields):
    asked = memories, Query(user_id="u", q=q, view=view, **fields), vector if q else None, NOW, policy
    return rank(*asked) if view == "search" else list(context(*asked).memories)


def found(*args, **fields):
    return [result.fact for result in results(*args, **fields)]


@pytest.fixture(scope="module")
def search():
    model = MiniLM()

    def run(q, *memories):
        working_set = WorkingSet(PROFILE)
        working_set.put(memories, model.embed_now([embedded_text(m) for m in memories]))
        return found(working_set, q, vector=model.embed_now([q])[0])

    return run


@pytest.mark.parametrize(("days", "recency"), [(10, 0.37), (20, 0.14)])
def test_blend_decays_from_creation_by_importance(days, recency):
    [result] = results(placed((memory("a", days, importance=1.0, last_accessed_at=NOW), 0.5)), policy="blend")
    assert round((result.score - 0.7 * 0.5) / 0.3, 2) == recency


def test_blend_of_similarity_and_decay():
    [result] = results(placed((memory("a", -10 * math.log(0.95), importance=1.0), 0.87)), policy="blend")
    assert result.score == pytest.approx(0.894, abs=2e-4)


def test_product_is_cosine_times_retention():
    [result] = results(placed((memory("a", 20, tier="short"), 0.8)), policy="product")
    assert result.decay_score == pytest.approx(math.exp(-0.2))
    assert result.score == pytest.approx(0.8 * math.exp(-0.2), abs=2e-4)


def test_balanced_bounds_what_age_can_cost():
    faint = memory("faint", 300, decay_lambda=0.05, hit_count=1)
    first, _ = results(placed((faint, 0.7), (memory("fresh"), 0.4)))
    assert (first.fact, first.score) == ("faint", pytest.approx(0.85 * first.relevance))


@pytest.mark.parametrize("policy", POLICIES)
def test_the_irrelevant_is_left_out(policy):
    assert found(placed((memory("near"), 0.5), (memory("far"), 0.15)), policy=policy) == ["near"]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("q", "text"),
    [
        ("is there any news of order vb-20931 from the depot", "Parcel VB-20931 is mine"),
        ("vb20931", "Parcel VB-20931 is mine"),
        ("钢琴", "我每天晚上弹钢琴。"),
        ("猫", "家里有三只猫。"),
        ("ラーメン", "毎週ラーメンを食べます"),
        ("고양이", "저는 고양이를 키워요"),
        ("กาแฟ", "ฉันชอบดื่มกาแฟ"),
        ("किताब", "मेरी किताब नीली है"),
        ("ZURICH", "I was in Zürich"),
        ("hiking", "I hiked"),
    ],
)
def test_a_keyword_finds_what_the_embedding_misses(q, text, policy):
    assert found(placed((memory(text), 0.0), (memory("我的 other"), 0.1)), q, policy) == [text]


@pytest.mark.parametrize(("multilingual", "count"), [(True, 1), (False, 0)])
def test_only_a_multilingual_embedder_finds_chinese_by_meaning_alone(multilingual, count):
    memories, query = placed((memory("家里有三只猫。"), 0.6)), Query(user_id="u", q="宠物", view="search")
    assert len(rank(memories, query, ASKED, NOW, "balanced", Language(multilingual))) == count


def test_an_exact_code_beats_a_fresher_look_alike(search):
    wanted, other = memory("My booking is HT-5528.", 40), memory("My booking is HT-5582.")
    assert search("booking HT-5528", wanted, other)[0] == wanted.fact


def test_one_common_word_does_not_make_a_memory_relevant(search):
    assert search("how does a new compiler allocate registers", memory("I have new slippers.")) == []


@pytest.mark.parametrize(
    ("q", "old", "new"),
    [
        (
            "What am I building?",
            "I'm building a shed.",
            "I'm building a weather station with a Raspberry Pi.",
        ),
        ("music taste", "I'm a big fan of metal.", "I've been enjoying classical piano."),
        (
            "What is my favourite colour?",
            "My favourite colour is blue.",
            "These days my favourite colour is moss.",
        ),
    ],
)
def test_the_fresher_leads_on_the_same_matter(search, q, old, new):
    assert search(q, memory(old, 25), memory(new)) == [new, old]


@pytest.mark.parametrize(
    ("q", "old", "new"),
    [
        ("What instrument do I play?", "I play the cello.", "I play tennis on Fridays."),
        ("Where do I live?", "I live in Utrecht.", "My friend lives in Lyon."),
        ("What shed am I building?", "I'm building a shed.", "I'm building a weather station."),
        ("What was I building before?", "I'm building a shed.", "I'm building a robot with a Raspberry Pi."),
    ],
)
def test_an_old_answer_stays_ahead_of_a_fresh_look_alike(search, q, old, new):
    assert search(q, memory(old, 300), memory(new))[0] == old


@pytest.mark.parametrize(
    ("q", "answer", "aside"),
    [
        ("What is my favourite cheese?", "I adore gouda cheese.", "My uncle's favourite cheese is brie."),
        ("Who is my dentist?", "I get my teeth checked by Dr Rao.", "My son's dentist is Dr Lim."),
        ("What bike do I ride?", "I ride a Brompton.", "Our little daughter rides a red bike."),
        ("What bike does my mum ride?", "My mother has a tandem bicycle.", "My nephew rides a BMX bike."),
        ("What instrument do I play?", "I take oboe lessons.", "I used to play the flute."),
        ("What camera do I have?", "I shoot with a Nikon.", "I need to return a camera strap."),
        ("Where do I work?", "I work at a shipyard.", "I worked late."),
    ],
)
def test_a_fresh_aside_does_not_lead_the_answer(search, q, answer, aside):
    assert search(q, memory(answer, 100), memory(aside))[0] == answer


@pytest.mark.parametrize(
    ("q", "text"),
    [
        ("What does my dad grow?", "My father grows leeks."),
        ("What do my kids like?", "My daughter likes trains."),
        ("Where do I live?", "My wife and I live in Graz."),
        ("What should I read?", "My friend recommended Middlemarch."),
        ("What do I need to do?", "I need to renew the permit."),
        ("What did I cook?", "I cooked a risotto."),
        ("What do I ride?", "I switched to a scooter."),
    ],
)
def test_what_the_question_asks_for_is_no_aside(q, text):
    assert found(placed((memory(text), 0.5), (memory("other"), 0.45)), q)[0] == text


def test_a_fresh_weak_match_does_not_pass_an_answer_on_another_matter(search):
    answer, other = memory("I work as a teacher.", 100), memory("I like long walks.")
    assert search("What is my profession?", answer, other)[0] == answer.fact


def test_an_aside_keeps_its_place_among_the_best():
    rest = [(memory(f"note {n}"), 0.5 - n / 100) for n in range(8)]
    assert found(placed((memory("My aunt knits."), 0.6), *rest), "What is my hobby?")[4] == "My aunt knits."


def test_no_number_of_fresh_near_misses_buries_the_best_match():
    fresh = [(memory(f"running {n}", n), 0.5) for n in range(20)]
    assert "running old" in found(placed((memory("running old", 300), 0.6), *fresh))


@pytest.mark.parametrize(
    "link",
    [
        "My cousin Odile came round.",
        "My little cousin Odile came round.",
        "Odile is my cousin.",
        "Odile, my cousin, came round.",
        "I have a cousin called Odile.",
        "User's cousin is named Odile",
        "My cousin's name is Odile.",
    ],
)
def test_a_role_and_its_name_find_each_other(link):
    texts = ["Odile hates olives", "My cousin rows", "Bruno hates figs"]
    memories = placed((memory(link, entities=["Odile"]), 0.1), *((memory(text), 0.1) for text in texts))
    for q in ("what should I cook for my cousin", "what should I cook for Odile"):
        assert set(found(memories, q)) == {link, *texts[:2]}


@pytest.mark.parametrize(
    "text", ["My cousin visited Odile.", "My cousin lives in Odile.", "My boss's cousin Odile called."]
)
def test_a_mere_mention_is_no_link(text):
    memories = placed((memory(text, entities=["Odile"]), 0.1), (memory("Odile is far"), 0.1))
    assert found(memories, "cousin visit") == [text]


def test_a_name_does_not_stand_for_a_shared_role_and_a_retired_link_is_void():
    ann, bo = (memory(f"My friend {name} sings", entities=[name]) for name in ("Ann", "Bo"))
    memories = placed((ann, 0.1), (bo, 0.1), (memory("Bo skates"), 0.1))
    assert found(memories, "Ann") == [ann.fact]
    memories.update(bo.changed(status="superseded"))
    assert found(memories, "friend") == [ann.fact]


def test_a_named_speaker_leads():
    memories = placed((memory("I row", speaker="Ann"), 0.5), (memory("I ski", speaker="Bo Li"), 0.4))
    assert found(memories, "What sport does Bo do?") == ["I ski", "I row"]


@pytest.mark.parametrize(
    ("when", "first"),
    [("in March", "spring"), ("on 9 March 2026", "spring"), ("last week", "recent"), ("in 2025", "dated")],
)
def test_a_named_period_leads(when, first):
    dated = memory("dated", 50, event_date=date(2025, 8, 2))
    memories = placed(
        (memory("spring", 98), 0.4), (memory("recent", 7), 0.4), (dated, 0.4), (memory("x", 30), 0.5)
    )
    assert found(memories, f"Where did I go {when}?")[0] == first


def test_a_reply_gains_from_the_turn_before_it_in_its_own_session():
    topic = memory("We went to the regatta", 1.001, "a")
    rest = [(memory(f"rest {n}"), 0.0) for n in range(40)]
    memories = placed((topic, 0.3), (memory("same", 1, "a"), 0.3), (memory("other", 1, "b"), 0.32), *rest)
    assert found(memories, "How was the regatta?") == [topic.fact, "same", "other"]


def test_the_sentences_of_a_turn_pool_their_evidence():
    turn = [(memory(f"part {n}", 1, "a"), 0.45 - n / 100) for n in range(3)]
    memories = placed((memory("alone", 1, "b"), 0.5), *turn)
    assert found(memories)[0] == "part 0"
    for other, _ in turn[1:]:
        memories.update(other.changed(status="superseded"))
    assert found(memories) == ["alone", "part 0"]


@pytest.mark.parametrize("cosine", [0, 0.2])
def test_a_long_turn_neither_sinks_its_answer_nor_wins_by_its_length(cosine):
    rest = [(memory(f"part {n}", 1, "a"), cosine) for n in range(50)]
    rivals = [(memory("better", 1, "b"), 0.62), (memory("worse", 1, "c"), 0.5)]
    assert found(placed((memory("answer", 1, "a"), 0.6), *rivals, *rest)) == ["better", "answer", "worse"]


@pytest.mark.parametrize(("name", "first"), [("Oslo", "named"), ("Bo", "plain")])
def test_a_name_lifts_a_memory_unless_it_is_a_speakers(name, first):
    named = memory("named", speaker="Ann", entities=[name])
    assert found(placed((memory("plain", speaker="Bo Li"), 0.5), (named, 0.47)))[0] == first


def test_safety_then_pinned_lead_a_context_besides_the_top_n():
    memories = placed(
        (memory("best"), 0.9),
        (memory("second"), 0.6),
        (memory("pinned", pinned=True), 0.8),
        (memory("allergy", 3000, safety=True, tier="immutable"), 0.0),
    )
    shown = [(r.fact, r.matched) for r in results(memories, view="context", top_n=2)]
    assert shown == [("allergy", False), ("pinned", True), ("best", True), ("second", True)]
    assert found(memories, top_n=2) == ["best", "pinned"]
    assert found(memories, view="context", filters={"tier": "session"}) == ["allergy", "pinned"]


def test_no_query_gives_the_strongest_and_no_hits():
    faded = memory("faded", 29, tier="short", importance=0.55)
    memories = placed((faded, 0), (memory("plain"), 0), (memory("core", 100, importance=1), 0))
    assert [(r.fact, r.matched) for r in results(memories, "", top_n=2)] == [
        ("core", False),
        ("plain", False),
    ]


def test_asking_what_is_known_of_the_user_is_no_query():
    memories = placed((memory("plain"), 0), (memory("core", importance=1), 0))
    assert results(memories, "What do you know about me?") == results(memories, "")
    assert found(memories, "What does my boss know about me?") == []


def test_at_answers_from_what_was_valid_then():
    old = memory("old", 100, status="superseded", valid_to=ago(10))
    memories = placed((old, 0.5), (memory("new", 10), 0.5), (memory("lapsed", 60, tier="short"), 0.4))
    assert found(memories) == ["new"]
    assert found(memories, at=ago(50)) == ["old", "lapsed"]
    assert found(memories, at=ago(10)) == ["new"]
    assert found(memories, at=ago(-400)) == found(memories, at=ago(101)) == []


@pytest.mark.parametrize(("at", "age"), [(90, 10), (40, 20), (-5, 15)])
def test_at_ages_from_the_last_statement_before_it(at, age):
    history = tuple(HistoryEntry(kind="stated", at=ago(days)) for days in (100, 60, 10))
    restated = memory("a", 100, history=history, stated_at=ago(10), last_accessed_at=ago(1))
    [result] = results(placed((restated, 0.5)), at=ago(at))
    assert result.decay_score == pytest.approx(math.exp(-0.001 * age))


@pytest.mark.parametrize(
    "filters",
    [
        {"tier": ["short", "session"]},
        {"category": "plan"},
        {"agent_id": "bot"},
        {"session_id": "s1"},
        {"session_id": "s2"},
        {"entity": "oslo"},
        {"metadata": {"paid": True}},
        {"metadata": {"team": ["red", "blue"]}},
        {"since": ago(3)},
        {"until": ago(6)},
    ],
)
def test_filters_apply_before_the_top_n(filters):
    wanted = memory("wanted", 9, "s1", tier="short", category="plan", entities=["Oslo"], agent_id="bot")
    again = HistoryEntry(kind="stated", at=ago(2), session_id="s2")
    wanted = wanted.changed(metadata={"paid": True, "team": "red"}, stated_at=again.at, history=(again,))
    memories = placed((memory("other", 5, metadata={"paid": 1}), 0.9), (wanted, 0.3))
    assert found(memories, filters=filters, top_n=1) == ["wanted"]


@pytest.mark.parametrize(
    "q", ["a-" * 99_990, "9" * 199_000, "字" * 199_000, "on 31 December 9999 ", "\x00?"], ids=len
)
def test_a_long_or_odd_query_still_finds_its_last_word(q):
    assert found(placed((memory("ticket K9-77"), 0.0)), f"{q} K9-77") == ["ticket K9-77"]


@pytest.mark.parametrize(
    ("memory_id", "fields", "reason"),
    [
        ("best", {}, "Returned: it ranks 1 of 2"),
        ("allergy", {}, "Returned: it is a safety fact"),
        ("second", {"top_n": 1}, "ranks 2 of 2, and top_n is 1"),
        ("second", {"filters": {"tier": "short"}}, "filter `tier`"),
        ("second", {"max_tokens": 45}, "token budget of 45"),
        ("second", {"at": ago(1)}, "first stated later"),
        ("far", {}, "relevance floor"),
        ("old", {}, "superseded by best"),
        ("lapsed", {}, "lifetime ended"),
        ("trivia", {}, "faded"),
        ("swept", {}, "evicted"),
        ("unknown", {}, "no such memory"),
    ],
)
def test_explain_names_the_cause(memory_id, fields, reason):
    memories = placed(
        (memory("best"), 0.9),
        (memory("second"), 0.5),
        (memory("far"), 0.1),
        (memory("allergy", safety=True), 0.0),
        (memory("old", 9, status="superseded", superseded_by="best", valid_to=NOW), 0.9),
        (memory("lapsed", 40, tier="short"), 0.9),
        (memory("trivia", 200, importance=0.1), 0.9),
        (memory("swept", 9, status="evicted", valid_to=ago(1)), 0.9),
    )
    query = Query(user_id="u", q="query", view="explain", memory_id=memory_id, **fields)
    why, result = explain(memories, query, ASKED, NOW, "balanced")
    assert reason in why
    assert (result.id if result else "unknown") == memory_id


WORDS = ["my", "aunt", "Vera", "rowing", "tea", "K9-77", "钢琴", "garden", "bakes", "Oslo", "is", "blue"]


def random_memories(rng, count):
    memories = [
        memory(
            f"{' '.join(rng.choices(WORDS, k=4))} {n}",
            rng.choice([0, 0.01, 0.02, 5, 40, 400]),
            rng.choice([None, "a", "b"]),
            speaker=rng.choice([None, "Ann", "Bo"]),
            entities=rng.choice([[], ["Vera"]]),
            safety=rng.random() < 0.05,
        )
        for n in range(count)
    ]
    vectors = np.random.default_rng(rng.randrange(99)).normal(0.6, 1, (8, 384)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return memories, vectors[rng.choices(range(8), k=count)]


@pytest.mark.parametrize("seed", range(8))
def test_the_answer_does_not_depend_on_how_the_set_was_built(seed):
    rng = random.Random(seed)
    memories, vectors = random_memories(rng, 260)
    cold, hot = WorkingSet(PROFILE), WorkingSet(PROFILE)
    cold.put(memories[:60], vectors[:60])
    for n in rng.sample(range(260), 260):
        early = memories[n].changed(id=f"hot {n}", fact="my aunt Vera", entities=("Vera",))
        final = memories[n].changed(id=early.id)
        hot.put([early, final.changed(speaker="Cy", session_id="c", pinned=True)], vectors[[0, n]])
        results(hot, vector=vectors[0])
        hot.update(final)
    hot.remove(["unknown", *(f"hot {n}" for n in rng.sample(range(60, 260), 200))])
    assert sorted(m.fact for m in hot) == sorted(m.fact for m in cold)
    for _ in range(30):
        q = " ".join(rng.choices([*WORDS, "Ann"], k=rng.randrange(4)))
        asked = (q, rng.choice(POLICIES), "context", rng.choice(vectors))
        at = rng.choice([None, ago(3)])
        from_hot = [result.changed(id=result.fact) for result in results(hot, *asked, at=at)]
        assert from_hot == results(cold, *asked, at=at)


def test_nbytes_is_near_the_real_size_and_falls_with_removals():
    memories, vectors = random_memories(random.Random(0), 300)
    stored = [m.model_dump_json() for m in memories]
    working_set = WorkingSet(PROFILE)
    tracemalloc.start()
    working_set.put([Memory.model_validate_json(text) for text in stored], vectors)
    real, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.8 < working_set.nbytes / real < 1.4
    working_set.remove(m.id for m in working_set)
    assert working_set.nbytes == WorkingSet(PROFILE).nbytes
    assert results(working_set) == []
