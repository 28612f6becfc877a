"""What becomes of what a user says, in both runtimes."""

from datetime import UTC, datetime, timedelta

import pytest

from ebbing.schemas import Invalid, NotFound, TurnFailed
from harness.waiting import eventually


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


async def say(client, user, text, days_ago=0, **fields):
    turn = {"role": "user", "content": text, "timestamp": ago(days_ago), **fields}
    return (await client.add(turn, user_id=user, wait=True, timeout=60))[0]


async def facts(client, user, **options):
    return [memory.fact for memory in await client.memories(user, **options)]


async def test_a_statement_is_remembered_with_its_source(client, user):
    turn_id = await say(
        client, user, "I breed canaries.", session_id="s", agent_id="a", metadata={"app": "x"}
    )
    (memory,) = await client.memories(user)
    assert (memory.fact, memory.quote, memory.tier) == ("I breed canaries.", "I breed canaries.", "long")
    assert (memory.source, memory.source_turn_ids) == ("local", (turn_id,))
    assert (memory.session_id, memory.agent_id, memory.metadata) == ("s", "a", {"app": "x"})
    reply = await client.context(user, "Which birds do I breed?", reinforce=False)
    assert reply.context.startswith(
        "## Memory: related to this message\n- [said "
    ) and reply.context.endswith("I breed canaries.")


async def test_small_talk_and_other_roles_leave_nothing(client, user):
    messages = [
        {"role": "system", "content": "I am a concierge and I live in Nice."},
        {"role": "user", "content": "cheers, bye!"},
        {"role": "assistant", "content": "I adore sailing."},
    ]
    await client.add(messages, user_id=user, wait=True)
    assert await facts(client, user) == []


async def test_a_repeat_confirms(client, user):
    first = await say(client, user, "My car is a red Fiat.", 9)
    second = await say(client, user, "my car is a red fiat")
    (memory,) = await client.memories(user)
    assert memory.source_turn_ids == (first, second)
    assert memory.stated_at - memory.created_at > timedelta(days=8)


async def test_a_newer_value_supersedes_and_the_past_can_still_be_asked(client, user):
    await say(client, user, "I live in Graz.", 200)
    await say(client, user, "I moved to Malmö.", 5)
    (current,) = await client.memories(user)
    old, new = await client.history(user, current.id)
    assert (old.fact, old.status, old.superseded_by, old.valid_to) == (
        "I live in Graz.",
        "superseded",
        new.id,
        new.created_at,
    )
    assert [r.fact for r in await client.search(user, "Where do I live?", at=ago(50))] == ["I live in Graz."]
    assert [r.fact for r in await client.search(user, "Where do I live?")] == ["I moved to Malmö."]


async def test_a_late_turn_takes_its_place_in_history(client, user):
    await say(client, user, "I live in Graz.", 300)
    await say(client, user, "I live in Split.", 10)
    await say(client, user, "I live in Nantes.", 100)
    assert await facts(client, user) == ["I live in Split."]
    assert await facts(client, user, at=ago(50)) == ["I live in Nantes."]
    assert await facts(client, user, at=ago(200)) == ["I live in Graz."]


async def test_a_return_to_an_old_value_is_a_new_memory(client, user):
    for days, city in [(300, "Graz"), (200, "Split"), (3, "Graz")]:
        await say(client, user, f"I live in {city}.", days)
    (current,) = await client.memories(user)
    assert [m.fact for m in await client.history(user, current.id)] == [
        f"I live in {c}." for c in ("Graz", "Split", "Graz")
    ]


async def test_an_allergy_outlasts_a_mood_and_leads_every_context(client, user):
    await say(client, user, "I'm allergic to sesame.", 3000)
    await say(client, user, "I'm feeling really anxious right now.", 3)
    await say(client, user, "I row on the river every Saturday.", 2)
    assert await facts(client, user) == ["I row on the river every Saturday.", "I'm allergic to sesame."]
    reply = await client.context(user, "rowing", top_n=1)
    assert [(m.tier, m.matched) for m in reply.memories] == [("immutable", False), ("long", True)]


async def test_the_evictor_covers_a_user_who_never_returns(client, user):
    async with client.changes(user) as events:
        await say(client, user, "I'm feeling really anxious right now.", 3)
        async for change in events:
            if change.verb == "evicted":
                break
    assert (change.data.reason, change.data.memory.status) == ("lifetime over", "evicted")
    await client.restore(user, change.data.memory_id)
    assert await facts(client, user) == ["I'm feeling really anxious right now."]


async def test_recall_hardens_once_a_window_and_counts_every_hit(client, user):
    await say(client, user, "I breed canaries.", 30)
    (before,) = await client.search(user, "canaries", reinforce=False)
    await client.search(user, "canaries", at=ago(1))
    for request_id in ("one", "two", "two", "three"):
        await client.ask({"user_id": user, "q": "canaries", "request_id": request_id})
    await eventually(lambda: client.hits(user), lambda hits: sum(hit.count for hit in hits) == 3)
    (after,) = await eventually(
        lambda: client.search(user, "canaries", reinforce=False), lambda r: r[0].hit_count
    )
    assert (after.hit_count, after.decay_lambda) == (1, pytest.approx(0.9 * before.decay_lambda))
    assert after.decay_score > before.decay_score and after.expires_at > before.expires_at

    assert (await client.feedback(user, after.id, "wrong")).action == "weakened"
    (undone,) = await client.memories(user)
    assert (undone.hit_count, undone.expires_at) == (0, before.expires_at)
    assert undone.decay_lambda == pytest.approx(before.decay_lambda)


async def test_remember_says_what_it_did(client, user):
    stored = await client.remember(user, "Dana works at Fjord Ltd", importance=0.8)
    duplicate = await client.remember(user, "Dana works at Fjord Ltd.")
    replaced = await client.remember(user, "Dana works at Moss & Co")
    assert (stored.action, duplicate.action, replaced.action) == ("stored", "duplicate", "replaced")
    assert duplicate.id == stored.id == replaced.replaced_id
    with pytest.raises(Invalid, match="password"):
        await client.remember(user, "My password is tr0ub4dor&3")


async def test_a_correction_keeps_the_id_and_is_found_by_its_new_words(client, user):
    stored = await client.remember(user, "Dana plays the viola", tier="long")
    await client.search(user, "viola", reinforce=False)
    await client.correct(user, stored.id, "Dana owns a catamaran")
    (found,) = await client.search(user, "catamaran boat", reinforce=False)
    assert (found.id, found.history[-1].previous) == (stored.id, "Dana plays the viola")
    assert [r.keyword_score for r in await client.search(user, "viola", reinforce=False)] in ([], [0])


async def test_forget_takes_the_superseded_versions_too(client, user):
    await say(client, user, "I live in Graz.", 200)
    await say(client, user, "I live in Split.", 5)
    await say(client, user, "I breed canaries.", 9)
    home = (await client.memories(user))[0]
    assert (await client.forget(user, home.id)).count == 2
    assert [memory.fact for memory in await client.export(user)] == ["I breed canaries."]
    with pytest.raises(NotFound):
        await client.restore(user, home.id)


async def test_a_pinned_memory_is_in_every_context_and_is_not_forecast_to_go(client, user):
    stored = await client.remember(user, "Dana must renew the parking permit", tier="short")
    assert [memory.id for memory in await client.forecast(user, ago(-31))] == [stored.id]
    await client.pin(user, stored.id)
    assert await client.forecast(user, ago(-31)) == []
    assert [memory.id for memory in (await client.context(user, "volcanoes", at=ago(-400))).memories] == [
        stored.id
    ]


async def test_ending_a_session_covers_its_turns_in_flight(client, user):
    await client.remember(user, "Dana is on the night train", tier="session", session_id="other")
    turns = ["I'm feeling really anxious right now.", "I breed canaries."]
    accepted = await client.publish(turns, user_id=user, session_id="call")
    await client.end_session(user, "call")
    await client.wait(accepted)
    assert sorted(await facts(client, user)) == ["Dana is on the night train", "I breed canaries."]


async def test_a_turn_or_a_request_sent_twice_takes_effect_once(client, user):
    async with client.changes(user) as events:
        for _ in range(3):
            await say(client, user, "I breed canaries.", turn_id="t")
        request = {"op": "remember", "user_id": user, "fact": "Dana fences", "request_id": "r"}
        assert await client.request(request) == await client.request(request)
        await client.remember(user, "Dana owns a catamaran")
        seen = [await anext(events) for _ in range(4)]
    assert [(c.verb, c.data.seq) for c in seen] == [("added", 1), ("applied", 2), ("added", 3), ("added", 4)]


async def test_other_content_under_a_used_id_is_a_dead_letter(client, user):
    await say(client, user, "I breed canaries.", turn_id="t")
    with pytest.raises(TurnFailed, match="other content"):
        await say(client, user, "I keep goats.", turn_id="t")
    letters = await eventually(client.dead_letters, lambda all: any(letter.user_id == user for letter in all))
    assert ["I keep goats." in letter.record for letter in letters if letter.user_id == user] == [True]
    await say(client, user, "I keep goats.", turn_id="t", session_id="another")
    assert len(await facts(client, user)) == 2


async def test_a_future_timestamp_does_not_lengthen_a_life(client, user):
    await say(client, user, "I'm feeling really anxious right now.", -9000)
    (memory,) = await client.memories(user)
    assert memory.expires_at < ago(-1.1)


async def test_users_with_look_alike_ids_stay_apart_through_an_erase(client, user):
    others = [f"{user}_lee", user.upper(), f" {user}", f"{user} ", f"{user}*", f"{user}/é"]
    for each in [user, *others]:
        await client.remember(each, f"The key word is [{each}]", tier="long")
    (theirs,) = await client.memories(others[0])
    with pytest.raises(NotFound):
        await client.forget(user, theirs.id)
    assert (await client.erase(user)).count == 1
    assert await client.export(user) == []
    for each in others:
        assert [r.fact for r in await client.search(each, "key word")] == [f"The key word is [{each}]"]


async def test_an_erase_overtakes_waiting_turns_and_the_user_can_return(client, user):
    await say(client, user, "I breed canaries.", turn_id="first")
    await client.search(user, "canaries")
    await eventually(lambda: client.hits(user))
    accepted = await client.publish([f"I own {n} bonsai trees." for n in range(120)], user_id=user)
    receipt = await client.erase(user)
    with pytest.raises(TurnFailed, match="erased"):
        await client.wait(accepted[-1:], timeout=60)
    assert await client.export(user) == [] and receipt.gone_by >= receipt.at
    await eventually(lambda: client.hits(user), lambda hits: hits == [])
    await say(client, user, "I keep goats.", 1, turn_id="first")
    assert await facts(client, user) == ["I keep goats."]


async def test_export_and_import_lose_nothing(client, user):
    await say(client, user, "I live in Graz.", 200)
    await say(client, user, "I live in Split.", 5, metadata={"a": [1, None]})
    exported, copy = await client.export(user), f"{user}-copy"
    assert await client.import_memories(copy, exported) == 2
    assert await client.import_memories(copy, exported) == 0
    new, old = await client.export(copy)
    assert (old.superseded_by, new.supersedes) == (new.id, (old.id,))
    assert {new.id, old.id}.isdisjoint(memory.id for memory in exported)
    await client.erase(user)
    await client.import_memories(user, exported)
    assert [m.changed(seq=0) for m in await client.export(user)] == [m.changed(seq=0) for m in exported]


async def test_a_long_document_is_read_to_its_end(client, user):
    filler = " ".join(f"In {1700 + n} the harbour of town number {n} was dredged." for n in range(150))
    await say(client, user, f"{filler} I am allergic to kiwi.")
    assert "I am allergic to kiwi." in await facts(client, user)


async def test_an_unknown_filter_is_an_error(client, user):
    with pytest.raises(Invalid, match="colour"):
        await client.search(user, "x", filters={"colour": "red"})
