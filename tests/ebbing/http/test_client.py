"""Over a real socket."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
import pytest

from ebbing import Settings, connect
from ebbing.http import create_app, events
from ebbing.runtime.probes import listen, serving
from ebbing.schemas import MAX_CONTENT_CHARS, Invalid, Misconfigured, NotFound, Unavailable
from harness.waiting import eventually


@pytest.fixture
async def remote(server, key):
    async with connect(Settings.load(url=server.url, api_key=key)) as client:
        yield client


@asynccontextmanager
async def listening(client):
    app, listener = create_app(client), listen("127.0.0.1", 0)
    async with serving(app, listener):
        yield app, f"http://127.0.0.1:{listener.getsockname()[1]}"


async def test_the_client_does_everything_over_http(remote, user):
    user = f"{user}/é %2F.."
    async with remote.changes(user) as changes:
        await remote.add("I keep bees on the roof.", user_id=user, wait=True)
        assert [(await anext(changes)).verb for _ in range(2)] == ["added", "applied"]
        (memory,) = await remote.search(user, "bees")
        assert [hit.count for hit in await remote.hits(user)] == [1]
        await remote.correct(user, memory.id, "Keeps bees\u2028in the yard")
        change = await anext(change async for change in changes if change.verb == "updated")
        assert change.data.memory.fact == "Keeps bees\u2028in the yard"
    exported = await remote.export(user)
    assert (await remote.erase(user)).count == 1
    assert await remote.import_memories(user, exported) == 1
    assert "in the yard" in (await remote.context(user, "bees")).context
    assert await remote.dead_letters() == []
    with pytest.raises(NotFound):
        await remote.forget(user, "no such id")
    with pytest.raises(Invalid, match="category"):
        await remote.remember(user, "Keeps bees", category="insects")


async def test_turns_too_large_for_one_body_go_in_several(embedded, monkeypatch):
    monkeypatch.setattr("ebbing.http.guards.MAX_BODY_BYTES", 2 * 2**20)
    turns = [{"role": "assistant", "content": "x" * MAX_CONTENT_CHARS, "turn_id": n} for n in range(12)]
    async with listening(embedded) as (_, url), connect(Settings.load(url=url)) as client:
        assert await client.add(turns, user_id="u", wait=True) == [str(n) for n in range(12)]


async def test_a_wrong_key_or_address_is_named(server, key):
    async with connect(Settings.load(url=server.url, api_key="wrong")) as client:
        with pytest.raises(Misconfigured, match="EBBING_API_KEY"):
            await client.check()
    with listen("127.0.0.1", 0) as ours:
        ours.shutdown(2)  # still bound, so nobody else has the port
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        async with connect(Settings.load(url=url)) as client:
            with pytest.raises(Unavailable, match=url):
                await client.check()


async def test_the_callers_own_error_passes_through_a_stream(remote):
    with pytest.raises(httpx.ReadError):
        async with remote.changes():
            raise httpx.ReadError("from another service")


async def test_a_stream_is_kept_alive_resumes_and_ends_with_the_server(embedded, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.02)
    first = await embedded.remember("u", "Keeps bees")
    await embedded.remember("other", "Speaks Basque")
    second = await embedded.remember("u", "Plays the oboe")
    async with (
        listening(embedded) as (app, url),
        httpx.AsyncClient() as http,
        http.stream(
            "GET", f"{url}/v1/changes?user_id=u", headers={"Last-Event-ID": str(first.seq)}
        ) as stream,
    ):
        lines = (line async for line in stream.aiter_lines() if line)
        said = (line async for line in lines if not line.startswith(":"))
        assert await anext(said) == f"id: {second.seq}"
        assert json.loads((await anext(said))[5:])["data"]["memory"]["fact"] == "Plays the oboe"
        assert await anext(lines) == ": keep-alive"
        app.state.closing.set()
        assert [line async for line in said] == []


async def test_a_follower_who_leaves_leaves_nothing_running(client, user):
    async def followers():
        names = [task.get_coro().__class__.__name__ for task in asyncio.all_tasks()]
        return names.count("anext_awaitable")

    async with listening(client) as (_, url), connect(Settings.load(url=url)) as remote:
        async with remote.changes(user) as changes:
            await remote.remember(user, "Keeps bees")
            assert (await anext(changes)).verb == "added"
            await eventually(followers)
        await eventually(followers, lambda count: count == 0)
