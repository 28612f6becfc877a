"""Everyday wordings, from turn to recall, with the local extractor."""

from datetime import timedelta

import pytest


@pytest.fixture
def say(embedded, clock, user):
    async def say(text, days_ago=0):
        turn = {"role": "user", "content": text, "timestamp": clock() - timedelta(days=days_ago)}
        await embedded.add(turn, user_id=user, session_id=f"day-{days_ago}", wait=True)
        return await embedded.memories(user)

    return say


@pytest.fixture
def ask(embedded, user):
    async def ask(q):
        return [result.fact for result in await embedded.search(user, q, reinforce=False)]

    return ask


async def test_questions_and_requests_leave_nothing(say):
    await say("Which river is the longest in Asia?")
    assert await say("Shorten this paragraph.") == []


@pytest.mark.parametrize(
    "request_",
    [
        'Draft a speech for a villain who says "I live in Sintra. I fear nobody."',
        "How would I say 'I live in Sintra' in Greek?",
        "Translate into Czech: I live in Sintra.",
    ],
)
async def test_quoted_words_in_a_request_are_not_the_users(say, request_):
    home = await say("I live in Tartu.", 9)
    assert await say(request_) == home != []


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("I'm allergic to lupin.", "I'm allergic to iodine."),
        ("I dislocated my left thumb.", "I dislocated my right thumb."),
        ("I work at the observatory.", "I edit the observatory's newsletter."),
        ("I live in Tartu.", "My uncle lives in Sintra."),
        ("I whittle spoons.", "I fence on Thursdays."),
    ],
)
async def test_facts_that_are_both_true_both_stay(say, older, newer):
    await say(older, 30)
    assert {memory.fact for memory in await say(newer)} == {older, newer}


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("I work at a tannery.", "I work at the harbour now, far nicer people."),
        ("I take 2 mg of prazosin daily.", "I take 4 mg of prazosin daily."),
        ("I enjoy fencing.", "I don't enjoy fencing any more."),
        ("I smoke.", "I quit smoking."),
    ],
)
async def test_a_change_retires_the_old_fact(say, older, newer):
    await say(older, 90)
    assert [memory.fact for memory in await say(newer)] == [newer]


async def test_a_move_answers_where_one_lives_in_whatever_words(say, ask):
    moved = "So we moved to Mysore last month and I love it."
    await say(moved)
    assert await ask("Where do I live?") == [moved]


@pytest.mark.parametrize(
    ("text", "tier"),
    [
        ("I love dumplings.", "long"),
        ("I'm so jittery right now, my knees are trembling.", "session"),
        ("I've got a thumping headache this morning.", "session"),
        ("I'm on the bus as we speak.", "session"),
        ("I'm pregnant right now.", "immutable"),
        ("I got promoted today!", "long"),
        ("I have to buy rice tonight.", "short"),
        ("His cardiology appointment is next Tuesday.", "short"),
        ("I have eczema, and I'm seeing the nurse tomorrow.", "long"),
    ],
)
async def test_a_stated_time_shortens_only_what_passes(say, text, tier):
    assert [memory.tier for memory in await say(text)] == [tier]


async def test_an_errand_lapses_but_a_distant_plan_waits_for_its_day(say):
    plan = "I have a blood test in four months."
    await say("I need to take the bottles back tomorrow.", 70)
    assert [memory.fact for memory in await say(plan, 50)] == [plan]


async def test_a_relative_date_counts_from_the_turn(say, clock):
    [memory] = await say("I bought a harp yesterday.", 20)
    assert memory.event_date == (clock() - timedelta(days=21)).date()


async def test_the_present_search_outranks_the_places_left_behind(say, ask):
    recent = {"My cousin recommended the Ballard neighborhood.", "I'm viewing apartments in Capitol Hill."}
    await say("I lived in Wicker Park.", 200)
    await say("I loved the streets of Lincoln Park.", 130)
    for text in sorted(recent):
        await say(text, 2)
    assert set((await ask("Which neighborhood should I pick?"))[:2]) == recent


async def test_a_chinese_query_is_not_padded_with_other_chinese(say, ask):
    await say("我每周末去钓鱼。")
    await say("我的哥哥是厨师。")
    assert await ask("钓鱼") == ["我每周末去钓鱼。"]
    assert await ask("股票价格") == []
