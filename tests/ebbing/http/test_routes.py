import json
import random
import re
from datetime import timedelta
from urllib.parse import quote

import pytest

from ebbing.agents import once_reachable
from ebbing.http.parameters import Context, Listing, Search
from ebbing.schemas import Filters
from ebbing.streams import create_topics
from harness.deployments import Deployment


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


async def remember(http, fact, user_id="u", **fields):
    return ok(await http.post("/v1/memories", json={"user_id": user_id, "fact": fact, **fields}))["id"]


def facts(memories):
    return [memory["fact"] for memory in memories]


async def test_the_main_routes_keep_their_shapes(serve_in_process, client, user):
    http = await serve_in_process(client)
    turn = {"user_id": user, "turn_id": "1", "role": "user", "content": "I live in Tromsø."}
    assert ok(await http.post("/v1/turns?wait=true", json=turn)) == {"turn_ids": ["1"]}
    fact = {"user_id": user, "fact": "Is planning a kayak trip", "importance": 0.8}
    stored = ok(await http.post("/v1/memories", json=fact))
    assert stored == {"action": "stored", "id": stored["id"], "replaced_id": None}
    assert ok(await http.post("/v1/memories", json=fact))["action"] == "duplicate"

    found = ok(await http.get("/v1/memories/search", params={"user_id": user, "q": "kayak trip"}))
    assert list(found) == ["results"]
    assert found["results"][0]["id"] == stored["id"]
    assert found["results"][0].keys() >= {"similarity", "decay_score", "score"}
    context = ok(
        await http.get(f"/v1/users/{user}/context", params={"q": "kayak trip", "top_n": 1, "style": "scores"})
    )
    assert context["context"].startswith("[1] (importance: 0.8, decay: 1")
    assert facts(context["memories"]) == [fact["fact"]]
    page = ok(await http.get(f"/v1/users/{user}/memories?limit=5"))
    assert (list(page), len(page["memories"]), page["next_cursor"]) == (["memories", "next_cursor"], 2, None)

    receipt = ok(await http.delete(f"/v1/users/{user}"))
    assert (receipt["action"], receipt["count"]) == ("erased", 2)
    assert ok(await http.get(f"/v1/users/{user}/memories"))["memories"] == []
    assert ok(await http.get("/healthz")) == {"status": "ok"}
    assert ok(await http.get("/readyz"))["ready"]
    assert "# TYPE" in (await http.get("/metrics")).text


async def test_a_memory_can_be_corrected_pinned_judged_restored_and_forgotten(http, clock):
    path = f"/v1/users/u/memories/{await remember(http, 'Is repainting the shed', tier='short')}"
    assert ok(await http.patch(path, json={"fact": "Is repainting the porch"}))["action"] == "corrected"
    (version,) = ok(await http.get(f"{path}/history"))["memories"]
    assert version["history"][-1]["previous"] == "Is repainting the shed"
    assert ok(await http.put(f"{path}/pin"))["action"] == "pinned"
    assert ok(await http.get(path))["pinned"]
    assert ok(await http.delete(f"{path}/pin"))["action"] == "unpinned"
    assert ok(await http.post(f"{path}/feedback", json={"verdict": "used"}))["action"] == "reinforced"
    assert ok(await http.post(f"{path}/feedback", json={"verdict": "wrong"}))["action"] == "weakened"

    assert len(ok(await http.get("/v1/users/u/forecast"))["memories"]) == 1
    tomorrow = {"at": (clock.now + timedelta(days=1)).isoformat()}
    assert ok(await http.get("/v1/users/u/forecast", params=tomorrow))["memories"] == []
    clock.advance(days=31)
    assert ok(await http.get(path))["status"] == "evicted"
    assert len(ok(await http.get("/v1/users/u/memories?status=evicted&status=superseded"))["memories"]) == 1
    assert "lifetime ended" in ok(await http.get(f"{path}/explain?q=porch"))["explanation"]
    assert ok(await http.post(f"{path}/restore"))["action"] == "restored"
    assert ok(await http.get(f"{path}/explain?q=porch"))["memory"]["matched"]

    assert (await http.delete(path.replace("/u/", "/other/"))).status_code == 404
    assert ok(await http.delete(path))["action"] == "forgotten"
    assert (await http.get(path)).json()["error"]["code"] == "not_found"


async def test_ending_a_session_evicts_only_its_passing_states(http):
    await remember(http, "Feels rushed", tier="session", session_id="call/1")
    await remember(http, "Keeps bees", tier="long", session_id="call/1")
    assert ok(await http.post("/v1/users/u/sessions/call%2F1/end"))["count"] == 1
    assert facts(ok(await http.get("/v1/users/u/memories"))["memories"]) == ["Keeps bees"]


async def test_an_export_imports_as_it_is_and_only_once(http):
    await remember(http, "Keeps bees", metadata={"channel": "web"})
    exported = await http.get("/v1/users/u/export")
    for count in (1, 0):
        assert ok(await http.post("/v1/users/v/import", content=exported.content)) == {"count": count}
    (before,), (after,) = ok(exported)["memories"], ok(await http.get("/v1/users/v/export"))["memories"]
    assert after == before | {"user_id": "v", "id": after["id"], "seq": after["seq"]}
    assert after["id"] != before["id"]


async def test_a_repeated_erase_under_one_id_spares_what_came_between(http):
    ok(await http.delete("/v1/users/u?request_id=once"))
    await remember(http, "Keeps bees")
    ok(await http.delete("/v1/users/u?request_id=once"))
    assert facts(ok(await http.get("/v1/users/u/memories"))["memories"]) == ["Keeps bees"]


async def test_only_a_reinforcing_query_counts_a_hit(http):
    memory_id = await remember(http, "Keeps bees")
    ok(await http.get("/v1/memories/search?user_id=u&q=bees&reinforce=false"))
    ok(await http.get(f"/v1/users/u/memories/{memory_id}/explain?q=bees"))
    assert ok(await http.get("/v1/users/u/hits")) == {"hits": []}
    ok(await http.get("/v1/users/u/context?q=bees"))
    assert [hit["count"] for hit in ok(await http.get("/v1/users/u/hits"))["hits"]] == [1]


async def test_a_query_can_wait_for_a_turn(http):
    turn = {"user_id": "u", "turn_id": "t", "session_id": "s", "role": "user", "content": "I keep bees."}
    ok(await http.post("/v1/turns", json=turn))
    assert ok(await http.get("/v1/users/u/memories?after_turn_id=t&after_session_id=s"))["memories"]
    assert (await http.get("/v1/users/u/memories?after_turn_id=never&timeout_ms=20")).status_code == 504


async def test_filters_narrow_search_context_and_list(http, clock):
    await remember(http, "Grows tomatoes", tier="long", agent_id="a", metadata={"plot": 7})
    clock.advance(days=1)
    await remember(http, "Must water the tomatoes", tier="short", session_id="s")
    first, second = {"Grows tomatoes"}, {"Must water the tomatoes"}
    cases = [
        ({"tier": "long"}, first),
        ({"tier": ["long", "short"]}, first | second),
        ({"agent_id": "a"}, first),
        ({"session_id": "s"}, second),
        ({"metadata": json.dumps({"plot": 7})}, first),
        ({"since": clock.now.isoformat()}, second),
        ({"until": clock.now.isoformat()}, first),
        ({"entity": "nobody"}, set()),
    ]
    routes = [
        ("/v1/memories/search", {"user_id": "u", "q": "tomatoes"}, "results"),
        ("/v1/users/u/context", {"q": "tomatoes"}, "memories"),
        ("/v1/users/u/memories", {}, "memories"),
    ]
    for path, query, field in routes:
        for filters, expected in cases:
            assert set(facts(ok(await http.get(path, params=query | filters))[field])) == expected, filters


@pytest.mark.parametrize("options", [Search, Context, Listing])
def test_every_filter_is_a_parameter(options):
    assert options.model_fields.keys() >= Filters.model_fields.keys()


async def test_pages_hold_each_memory_once(http):
    stated = {"Keeps bees", "Plays the oboe", "Owns a red canoe", "Speaks Basque", "Dislikes liquorice"}
    for fact in stated:
        await remember(http, fact)
    seen, cursor = [], ""
    while cursor is not None:
        page = ok(await http.get("/v1/users/u/memories", params={"limit": 2, "cursor": cursor}))
        seen, cursor = seen + facts(page["memories"]), page["next_cursor"]
    assert sorted(seen) == sorted(stated)


async def test_any_user_id_works_in_a_path_and_none_is_mistaken_for_another(http):
    ids = {"a/b", "a%2Fb", "a b", "a+b", "zoë", "zoe\u0308", "100%", "..", "a/memories", "?#", "é" * 256}
    chance = random.Random(5)
    ids |= {"".join(chance.choices("a/% 2F.é+\\\n雪🐝", k=chance.randint(1, 6))) for _ in range(20)}
    for user_id in ids:
        await remember(http, "Keeps bees", user_id)
    for user_id in ids:
        path = f"/v1/users/{quote(user_id, safe='').replace('.', '%2E')}"
        assert [m["user_id"] for m in ok(await http.get(f"{path}/memories"))["memories"]] == [user_id]
        found = ok(await http.get("/v1/memories/search", params={"user_id": user_id, "q": "bees"}))
        assert [m["user_id"] for m in found["results"]] == [user_id]
        assert ok(await http.delete(path))["count"] == 1


async def test_without_a_worker_waiting_ends_in_a_clear_error(serve_in_process, cluster, tmp_path):
    deployment = Deployment(tmp_path, cluster.env, partitions=1, reply_partitions=1)
    await once_reachable(create_topics, deployment.settings.connection, deployment.settings.topics)
    async with deployment.client() as client:
        http = await serve_in_process(client)
        turn = {"user_id": "u", "turn_id": "t", "role": "user", "content": "I keep bees."}
        waited = await http.post("/v1/turns?wait=true&timeout_ms=200", json=turn)
        erased = await http.delete("/v1/users/u?timeout_ms=200")
        asked = await http.get("/v1/users/u/context?timeout_ms=200")
    assert waited.json()["turn_ids"] == ["t"]
    for response in (waited, erased, asked):
        assert response.status_code == 504
        assert re.search("workers? running", response.json()["error"]["message"])


async def test_openapi_types_and_describes_every_route(http):
    response = await http.get("/openapi.json")
    document = ok(response)
    assert document["components"]["securitySchemes"]["bearer"]["scheme"] == "bearer"
    assert set(re.findall(r'#/components/schemas/([^"]+)', response.text)) <= {
        *document["components"]["schemas"]
    }
    taken = {
        p["name"]: p["in"] for p in document["paths"]["/v1/users/{user_id}/context"]["get"]["parameters"]
    }
    assert taken == {"user_id": "path"} | dict.fromkeys(Context.model_fields, "query")
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert operation["description"], path
            assert all(parameter.get("description") for parameter in operation.get("parameters", ())), path
            (content,) = operation["responses"]["200"]["content"].values()
            assert content["schema"], path
            assert (operation.get("security") == []) == (path in ("/healthz", "/readyz"))


async def test_the_manual_lists_every_route(http, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/http.md").read_text()
    for path, operations in ok(await http.get("/openapi.json"))["paths"].items():
        short = path.replace("/v1/users/{user_id}/memories/{memory_id}", "MEMORY")
        short = short.replace("/v1/users/{user_id}", "USER")
        assert [method for method in operations if f"`{method.upper()} {short}`" not in manual] == [], path
