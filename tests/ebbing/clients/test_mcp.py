import json
import os
import subprocess

import pytest
from mcp import Client as Host
from mcp import StdioServerParameters
from typer.testing import CliRunner

import ebbing
from ebbing.cli import app
from ebbing.mcp.server import build_server
from harness.deployments import EBBING
from harness.scripted_llm import ScriptedLLM
from harness.servers import free_ports

ALLERGY, HOME = "Alice is allergic to peanuts.", "Alice lives in São Paulo."


async def call(host, tool, **arguments):
    result = await host.call_tool(tool, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def failure(host, tool, **arguments):
    result = await host.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


@pytest.mark.parametrize("transport", ["embedded", "cluster"])
async def test_a_host_remembers_recalls_and_forgets_over_stdio(request, transport, tmp_path, user):
    env = (
        request.getfixturevalue("deployment").env
        if transport == "cluster"
        else {"EBBING_DATA": str(tmp_path)}
    )
    command = StdioServerParameters(command=str(EBBING), args=["mcp", "--user", user], env=os.environ | env)
    async with Host(command) as host:
        await call(host, "remember", fact=ALLERGY)
        stored = await call(host, "remember", fact=HOME, importance=0.8, tier="long")
        found = (await call(host, "recall", query="Where does Alice live?"))["memories"]
        assert [(each["fact"], each["safety"]) for each in found] == [(ALLERGY, True), (HOME, False)]
        assert await call(host, "forget", memory_id=found[1]["id"]) == {"id": stored["id"], "count": 1}
        assert "not_found" in await failure(host, "forget", memory_id=stored["id"])
        assert (await call(host, "recall", query="Where does Alice live?"))["memories"] == found[:1]


def test_stdout_holds_only_the_protocol_and_stderr_none_of_the_users_text(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "remember", "arguments": {"fact": ALLERGY}}},
        {"id": 3, "method": "tools/call", "params": {"name": "remember", "arguments": {"fact": [ALLERGY]}}},
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    env = os.environ | {"EBBING_USER": "alice"}
    with subprocess.Popen([EBBING, "mcp", "--data", tmp_path], env=env, text=True, **pipes) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                assert json.loads(server.stdout.readline())["id"] == message["id"]
        rest, log = server.communicate(timeout=60)
    assert (server.returncode, rest) == (0, "")
    assert "peanuts" not in log
    with ebbing.connect_blocking(data=tmp_path) as memory:
        assert [each.fact for each in memory.memories("alice")] == [ALLERGY]


@pytest.mark.parametrize(("arguments", "cause"), [([], "--user"), (["--user", ""], "user_id")])
def test_it_does_not_start_without_a_user(tmp_path, arguments, cause):
    done = CliRunner().invoke(app, ["mcp", "--data", str(tmp_path), *arguments], catch_exceptions=False)
    assert done.exit_code and not done.stdout
    assert cause in done.stderr


async def test_no_argument_reaches_another_user(embedded):
    theirs = await embedded.remember("bob", "Bob lives in Oslo.")
    async with Host(build_server(embedded, "alice")) as host:
        tools = (await host.list_tools()).tools
        assert {tool.name: list(tool.input_schema["properties"]) for tool in tools} == {
            "remember": ["fact", "importance", "tier"],
            "recall": ["query", "top_n"],
            "pin": ["memory_id", "pinned"],
            "forget": ["memory_id"],
        }
        assert [tool.name for tool in tools if tool.annotations.destructive_hint] == ["forget"]
        assert (await call(host, "recall", query="Where does Bob live?", user_id="bob"))["memories"] == []
        assert "not_found" in await failure(host, "forget", memory_id=theirs.id, user_id="bob")
        await call(host, "remember", fact=HOME, user_id="bob")
    assert [each.fact for each in await embedded.memories("bob")] == ["Bob lives in Oslo."]


async def test_every_recall_brings_instructions_the_profile_and_what_is_pinned(embedded):
    async with Host(build_server(embedded, "alice")) as host:
        for fact in ("Always answer in bullet points.", "My name is Alice Obi.", "My locker is number 12."):
            stored = await call(host, "remember", fact=fact)
        await call(host, "pin", memory_id=stored["id"])
        recalled = await call(host, "recall", query="kubernetes ingress")
    assert [memory["part"] for memory in recalled["memories"]] == ["instruction", "pinned", "profile"]


async def test_bad_arguments_are_tool_errors_that_name_the_field(embedded):
    async with Host(build_server(embedded, "alice")) as host:
        assert "fact" in await failure(host, "remember", fact="  ")
        assert "importance" in await failure(host, "remember", fact=HOME, importance=3)
        assert "top_n" in await failure(host, "recall", top_n=0)


async def test_a_server_that_is_down_is_a_tool_error_and_not_an_empty_result():
    async with (
        ebbing.connect(url=f"http://127.0.0.1:{free_ports()[0]}") as client,
        Host(build_server(client, "alice")) as host,
    ):
        assert "unavailable" in await failure(host, "recall", query="home")


async def test_an_llm_outage_does_not_hold_the_model_up_for_ever(tmp_path):
    with ScriptedLLM() as llm:
        async with (
            ebbing.connect(data=tmp_path, openai_base_url=llm.url, openai_api_key=llm.api_key) as client,
            Host(build_server(client, "alice", timeout=0.1)) as host,
        ):
            llm.down = True
            assert "may still take effect" in await failure(host, "remember", fact=HOME)
            llm.down = False
            await client.settle()
            assert [each.fact for each in await client.memories("alice")] == [HOME]
