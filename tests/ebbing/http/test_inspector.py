"""The pages, in headless Chromium, against a real server."""

import math
import re
import shutil
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode
from uuid import uuid4

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from ebbing import Settings, connect

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=30_000)
MARKUP = '<img src=x onerror="document.title=1"><b>bees</b>'


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("Chromium is not on the PATH")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as own,
    ):
        yield own


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, server):
    """Fails the test on a script error, a breach of the security policy, or a request to anywhere else."""
    faults = []
    async with await browser.new_page(base_url=server.url) as page:
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda m: m.type == "error" and "status of 4" not in m.text and faults.append(m.text)
        )
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        yield page
    assert faults == []


@pytest_asyncio.fixture(loop_scope="module")
async def remote(server, key):
    async with connect(Settings.load(url=server.url, api_key=key)) as client:
        yield client


async def enter(page, label, text):
    await page.get_by_label(label, exact=True).fill(text)
    await page.get_by_label(label, exact=True).press("Enter")


async def inspect(page, key, user):
    await page.goto(f"/#{urlencode({'user': user})}")
    await enter(page, "API key", key)
    await expect(page.locator("#live")).to_have_text("live")


def row(page, text):
    return page.locator(".memory").filter(has=page.locator("summary", has_text=text))


async def press(within, name):
    await within.get_by_role("button", name=name, exact=True).click()


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


async def test_it_asks_for_the_key_offers_users_and_shows_turns_arriving(page, remote, key, user):
    user = f"{user}/é #%"
    await remote.add(
        {"role": "user", "content": "I live in Ghent.", "timestamp": days_ago(9)}, user_id=user, wait=True
    )
    await page.goto("/")
    await enter(page, "API key", "wrong")
    await expect(page.get_by_text("That key was refused.")).to_be_visible()
    await enter(page, "API key", key)
    await press(page, user)
    await expect(page.locator("#live")).to_have_text("live")

    await enter(page, "A turn from the user", "I just moved to Tromsø.")
    await expect(page.locator("#feed .tag")).to_have_text(["applied", "superseded", "added"])
    await row(page, "Tromsø").locator("summary").click()
    await expect(row(page, "Tromsø").locator("blockquote")).to_have_text("I just moved to Tromsø.")
    await press(row(page, "Tromsø"), "I live in Ghent.")
    await expect(row(page, "Ghent")).to_contain_text("Superseded by")

    await enter(page, "User id", "..")
    await expect(page.locator(".memory, #feed li")).to_have_count(0)


async def test_the_slider_moves_curves_and_scores_and_looking_never_reinforces(page, remote, key, user):
    await remote.remember(user, "Is tuning the cello", tier="short", importance=0.25, timestamp=days_ago(20))
    used = await remote.remember(user, "Keeps bees", tier="long", timestamp=days_ago(5))
    await remote.feedback(user, used.id, "used")
    before = await remote.export(user)
    await inspect(page, key, user)
    await expect(row(page, "bees").locator("circle.recalled")).to_have_count(1)
    await enter(page, "Query", "tuning the cello")

    await page.get_by_label("Time span").select_option("400")
    for days in (0, -10, 8):
        await page.locator("#time").fill(str(days // 2))
        retention = math.exp(-0.04 * (20 + days))
        await expect(row(page, "cello")).to_contain_text(f"{retention:.0%} retained")
        await expect(page.locator(".result").first).to_contain_text(f"retention{retention:.2f}")
    for days, state in [(-30, "not yet stated"), (12, "will end")]:
        await page.locator("#time").fill(str(days // 2))
        await expect(row(page, "cello")).to_contain_text(state)
        await expect(page.locator("#answer")).not_to_contain_text("cello")

    assert await remote.hits(user) == []
    assert await remote.export(user) == before


async def test_a_memory_is_restored_pinned_corrected_and_forgotten_and_stays_text(page, remote, key, user):
    await remote.remember(user, MARKUP, tier="short", timestamp=days_ago(35))
    await inspect(page, key, user)
    memory = page.locator(".memory")
    await memory.locator("summary").click()
    await press(memory, "Restore")
    await press(memory, "Pin")
    await expect(memory.locator(".tag.pinned")).to_be_visible()
    await enter(page, "Query", "bees")
    for place in (".memory", "#feed", "#answer"):
        await expect(page.locator(place)).to_contain_text(MARKUP)
    await expect(page.locator("main img")).to_have_count(0)

    await press(memory, "Correct")
    await enter(page, "New wording", " ")
    await expect(page.locator("#problem")).to_contain_text("fact: ")
    await enter(page, "New wording", "Keeps bees " + "z" * 200)
    await expect(memory).to_contain_text(f"corrected, from “{MARKUP}”")
    await page.set_viewport_size({"width": 340, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") == 340

    await press(memory, "Forget")
    assert await remote.export(user)
    await press(memory, "Forget it for good")
    await expect(page.locator("main")).not_to_contain_text("bees")
    assert await remote.export(user) == []


async def test_older_memories_are_fetched_when_a_result_leads_to_them(page, remote, key, user):
    await remote.remember(user, "Keeps bees", tier="long", timestamp=days_ago(9))
    (first,) = await remote.export(user)
    later = {"created_at": days_ago(1), "quote": None}
    await remote.import_memories(
        user, [first.changed(id=str(uuid4()), fact=f"Owns stamp {n}", **later) for n in range(100)]
    )
    await inspect(page, key, user)
    await expect(page.locator("#count")).to_have_text("100 of the newest 100 held")
    await enter(page, "Query", "bees")
    await press(page.locator("#answer"), "Keeps bees")
    await expect(row(page, "Keeps bees").locator(".more")).to_be_visible()


async def test_the_reference_shows_parameters_and_links_to_schemas(page):
    await page.goto("/docs")
    search = page.locator("details", has_text="/v1/memories/search")
    await search.locator("summary").click()
    await expect(search).to_contain_text(re.compile("top_n.*Default 5"))
    await search.get_by_role("link", name="Results").click()
    await expect(page.locator("#Results").get_by_role("link", name="Result")).to_be_visible()
