"""Months in the embedded runtime, on a clock moved by hand."""

import pytest

from ebbing import Embedded, Settings, load_profile
from ebbing.schemas import Invalid, NotFound


def opened(tmp_path, clock, **settings):
    return Embedded(Settings.load(data=tmp_path / "own", **settings), clock=clock)


async def test_a_lapsed_memory_is_hidden_at_once_restorable_for_30_days_and_then_purged(embedded, clock):
    errand = await embedded.remember("u", "Dana must return the ladder", tier="short")
    stated = clock.now
    clock.advance(days=31)
    assert await embedded.search("u", "ladder") == []
    await embedded.sweep()
    clock.advance(days=29)
    await embedded.sweep()
    assert [m.status for m in await embedded.export("u")] == ["evicted"]
    assert [r.id for r in await embedded.search("u", "ladder", at=stated)] == [errand.id]
    clock.advance(days=2)
    async with embedded.changes("u") as events:
        await embedded.sweep()
        purged = await anext(events)
    assert (purged.verb, purged.data.memory_id, purged.data.memory) == ("purged", errand.id, None)
    with pytest.raises(NotFound):
        await embedded.restore("u", errand.id)


async def test_a_restored_memory_has_a_new_lifetime(embedded, clock):
    errand = await embedded.remember("u", "Dana must return the ladder", tier="short")
    with pytest.raises(Invalid, match="active"):
        await embedded.restore("u", errand.id)
    clock.advance(days=40)
    await embedded.sweep()
    await embedded.restore("u", errand.id)
    clock.advance(days=29)
    await embedded.sweep()
    assert [m.id for m in await embedded.memories("u")] == [errand.id]


@pytest.mark.parametrize("swept", [False, True])
async def test_a_backfill_gives_the_same_memories_whatever_has_been_swept(embedded, clock, swept):
    moments = []
    for _ in range(3):
        moments.append(clock.now)
        clock.advance(days=20)
    for moment in moments:
        await embedded.remember("u", "Dana is rewiring the attic", tier="short", timestamp=moment)
        if swept:
            await embedded.sweep()
    (memory,) = await embedded.export("u")
    assert (memory.status, memory.created_at, memory.stated_at) == ("active", moments[0], moments[2])


async def test_the_sweep_enforces_the_cap_and_spares_safety_facts(tmp_path, clock):
    (tmp_path / "small.toml").write_text("cap = 2")
    async with opened(tmp_path, clock, profile=str(tmp_path / "small.toml")) as client:
        await client.remember("u", "Dana is allergic to wasps")
        for importance, fact in [(0.9, "Dana is a vet"), (0.2, "Dana saw a heron"), (0.6, "Dana likes fado")]:
            await client.remember("u", fact, importance=importance, tier="long")
        await client.sweep()
        (gone,) = await client.memories("u", status="evicted")
        assert (gone.fact, gone.history[-1].reason) == ("Dana saw a heron", "over the cap")


async def test_the_helpdesk_profile_keeps_five_tickets(tmp_path, clock):
    async with opened(tmp_path, clock, profile="helpdesk") as client:
        (category,) = [name for name, rule in load_profile("helpdesk").categories.items() if rule.cap]
        for subject in ["printer", "VPN", "badge", "monitor", "mailbox", "headset", "laptop"]:
            await client.remember(
                "u", f"Opened a ticket about the {subject}", category=category, tier="short"
            )
            clock.advance(hours=1)
        await client.sweep()
        assert [m.fact.split()[-1] for m in await client.memories("u", status="evicted")] == [
            "VPN",
            "printer",
        ]


async def test_bands_decides_by_cosine_alone_but_never_for_a_safety_fact(tmp_path, clock):
    async with opened(tmp_path, clock, reconciliation="bands") as client:

        async def second_action(user, first, second):
            await client.remember(user, first, tier="long")
            return (await client.remember(user, second, tier="long")).action

        assert (
            await second_action("a", "Dana broke her left wrist", "Dana broke her right wrist") == "duplicate"
        )
        assert await second_action("b", "Dana lives in Graz", "Dana lives in Lima") == "stored"
        assert (
            await second_action("c", "Dana's son is allergic to eggs", "Dana's daughter is allergic to eggs")
            == "stored"
        )


async def test_a_sweep_leaves_nothing_due_and_old_outcomes_go(embedded, clock):
    await embedded.add(["I keep bees.", "thanks!"], user_id="u", wait=True)
    clock.advance(days=32)
    await embedded.sweep()
    assert await embedded._store.due_users(clock().timestamp(), 9) == []
    assert list((await (await embedded._store.open("u")).keys()).values()) == ["active"]


async def test_the_answer_is_the_same_hot_or_cold(tmp_path, clock):
    async def story(client):
        answers = []
        for text in [
            "I live in Graz.",
            "I keep bees.",
            "I moved to Cork.",
            "I keep bees.",
            "My bees swarmed in Cork.",
        ]:
            await client.add(text, user_id="u", wait=True)
            clock.advance(days=3)
            answers.append((await client.context("u", "bees in my home town")).memories)
            await client.settle()
        return answers

    start = clock.now
    async with Embedded(Settings.load(data=tmp_path / "hot"), clock=clock) as hot:
        expected = await story(hot)
    clock.now = start
    async with Embedded(Settings.load(data=tmp_path / "cold", cache_mb=0.0001), clock=clock) as cold:
        assert [[(m.fact, m.score, m.hit_count) for m in a] for a in await story(cold)] == [
            [(m.fact, m.score, m.hit_count) for m in a] for a in expected
        ]
