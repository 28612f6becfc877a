import codecs
import json

import pytest

from ebbing.http import guards, reading

TURN = {"user_id": "u", "role": "user", "content": "I keep bees."}


def refusal(response):
    return response.status_code, response.json()["error"]["message"]


async def test_an_error_names_the_parameter_or_the_field(http):
    memory = "/v1/users/u/memories/m"
    cases = [
        ("GET", "/v1/memories/search?q=x", None, "user_id: Field required"),
        ("GET", "/v1/memories/search?user_id=u&top_k=3", None, "top_k: unknown parameter"),
        ("GET", "/v1/memories/search?user_id=u&user_id=v", None, "user_id: given more than once"),
        ("GET", "/v1/memories/search?user_id=%E9", None, "user_id: not percent-encoded"),
        ("GET", "/v1/users/%E9/context", None, "user_id: Value error, not percent-encoded"),
        ("GET", f"/v1/users/{'x' * 257}/hits", None, "user_id: "),
        ("GET", "/v1/users/u/context?user_id=v", None, "user_id: unknown parameter"),
        ("GET", "/v1/users/u/context?tier=eternal", None, "tier.0: "),
        ("GET", "/v1/users/u/context?at=soon", None, "at: "),
        ("GET", "/v1/users/u/context?metadata=plot", None, "metadata: "),
        ("GET", "/v1/users/u/context?metadata=[1]", None, "metadata: "),
        ("GET", "/v1/users/u/memories?limit=0", None, "limit: "),
        ("GET", "/v1/users/u/memories?cursor=x", None, "cursor: "),
        ("GET", "/v1/changes?user=u", None, "user: unknown parameter"),
        ("GET", "/v1/changes?user_id=", None, "user_id: "),
        ("DELETE", "/v1/users/u?session_id=s", None, "session_id: unknown parameter"),
        ("POST", "/v1/turns", None, "body: Field required"),
        ("POST", "/v1/turns", TURN | {"role": "narrator"}, "role: "),
        ("POST", "/v1/turns", [TURN, {"role": "user", "content": ""}], "1.user_id: Field required"),
        ("POST", "/v1/turns", [TURN] * 1001, "body: "),
        ("POST", "/v1/memories", {"user_id": "u", "fact": "x", "importance": 2}, "importance: "),
        ("POST", "/v1/queries", {"user_id": "u", "filters": {"colour": "red"}}, "filters.colour: "),
        ("POST", "/v1/users/u/import", {"memories": [{}]}, "memories.0.fact: "),
        ("POST", f"{memory}/feedback", {"verdict": "meh"}, "verdict: "),
        ("PATCH", memory, {"fact": "x", "tier": "long"}, "tier: "),
    ]
    for method, path, body, expected in cases:
        status, message = refusal(await http.request(method, path, json=body))
        assert (status, message[: len(expected)]) == (422, expected), path
    assert "%2F" in refusal(await http.get("/v1/users/a/b/context"))[1]
    assert (await http.get("/v1/turns")).headers["allow"] == "POST"


async def test_a_body_is_read_however_it_is_labelled_or_encoded(http):
    text = json.dumps({"user_id": "zoë", "view": "list"}, ensure_ascii=False)
    await http.post("/v1/memories", json={"user_id": "zoë", "fact": "Keeps bees"})
    for label, body in [
        (None, text.encode()),
        ("application/x-www-form-urlencoded", text.encode()),
        ("text/plain;charset=UTF-8", f"{text}\r\n".encode()),
        ("application/json", codecs.BOM_UTF8 + text.encode()),
        ("application/json; charset=utf-8", text.encode("utf-16")),
        ("application/json", text.encode("utf-16-be")),
        ('application/json; charset="ISO-8859-1"', text.encode("latin-1")),
        ("application/json; charset=windows-1252", text.encode("cp1252")),
    ]:
        response = await http.post("/v1/queries", content=body, headers=label and {"Content-Type": label})
        assert len(response.json()["memories"]) == 1, label


async def test_a_body_that_cannot_be_read_is_refused_with_the_cause(http):
    for body, headers, status, cause in [
        (b'{"user_id": "u",', {}, 422, "line 1 column"),
        (b'{"user_id": "\xe9"}', {}, 422, "charset"),
        (b'{"user_id": "\\ud800"}', {}, 422, "not JSON"),
        (b"{}", {"Content-Type": "application/json; charset=runes"}, 415, "runes"),
        (b"{}", {"Content-Encoding": "gzip"}, 415, "uncompressed"),
        (b"[" * 40 + b"]" * 40, {}, 422, "nested deeper"),
        (b"[" * 100_000, {}, 422, "recursion limit"),
        (b"[" + b"0," * reading.MAX_VALUES + b"0]", {}, 413, "values"),
        (b"[" + b"0," * reading.MAX_ITEMS + b"0]", {}, 413, "items"),
    ]:
        got, message = refusal(await http.post("/v1/turns", content=body, headers=headers))
        assert got == status and cause in message, message


async def test_checking_a_long_list_stops_at_its_first_bad_item(http):
    for path, body in [
        ("/v1/queries", {"filters": {"tier": [0] * 50}}),
        ("/v1/queries", {"after": [0] * 50}),
        ("/v1/requests", {"op": "import", "memories": [0] * 50}),
        ("/v1/users/u/import", {"memories": [0] * 50}),
    ]:
        _, message = refusal(await http.post(path, json={"user_id": "u", **body}))
        assert ".0: " in message and ".1: " not in message, message


async def test_a_body_past_the_limit_is_not_read_to_its_end(http):
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 2**20
            yield b" " * 2**20

    declared = {"Content-Length": str(guards.MAX_BODY_BYTES + 1)}
    assert (await http.post("/v1/turns", content=endless(), headers=declared)).status_code == 413
    assert sent == 0
    assert (await http.post("/v1/turns", content=endless())).status_code == 413
    assert sent == guards.MAX_BODY_BYTES + 2**20


async def test_without_a_key_only_this_machines_own_pages_may_call(http):
    for headers, status in [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ]:
        assert (await http.get("/v1/users/u/memories", headers=headers)).status_code == status, headers
        assert (await http.post("/v1/turns", json=TURN, headers=headers)).status_code == status, headers


@pytest.mark.parametrize("key", ["sesame", "sésame"])
async def test_with_a_key_every_route_but_the_probes_and_pages_needs_it(serve_in_process, embedded, key):
    http = await serve_in_process(embedded, key)
    for path, operations in (await http.get("/openapi.json")).json()["paths"].items():
        for method in operations:
            response = await http.request(method, path, headers={"Authorization": "Bearer wrong"})
            assert response.status_code == (200 if path in ("/healthz", "/readyz") else 401), path
    assert (await http.get("/v1/dead-letters")).headers["www-authenticate"] == "Bearer"
    right = {"Authorization": f"bearer {key}".encode(), "Host": "memory.example"}
    assert (await http.get("/v1/dead-letters", headers=right)).status_code == 200


async def test_pages_load_nothing_from_elsewhere_and_cannot_be_framed(http):
    for path in ("/", "/docs", "/static/inspector.js"):
        response = await http.get(path)
        policy = response.headers["content-security-policy"]
        assert response.status_code == 200
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
    assert (await http.get("/static/..%2Fsettings.py")).status_code == 404
