"""The examples, run as their docstrings say, from the checkout's root and against a canned chat model."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest

import ebbing

ROOT = Path(__file__).parents[3]
ALLERGY, SAID, ANSWER = "I am allergic to peanuts.", "I live in Lisbon.", "Noted, and no peanuts."
_MESSAGE = {"role": "assistant", "content": ANSWER}
_ITEM = {
    "id": "m",
    "type": "message",
    "content": [{"type": "output_text", "text": ANSWER, "annotations": []}],
}
REPLIES = {
    "/v1/chat/completions": {"choices": [{"index": 0, "finish_reason": "stop", "message": _MESSAGE}]},
    "/v1/responses": {"id": "r", "status": "completed", "output": [_MESSAGE | _ITEM]},
}
# The Agents SDK has no setting for where traces go.
TRACES_TO_THE_MODEL = """
import os
from agents.tracing.processors import default_exporter
default_exporter().endpoint = os.environ["OPENAI_BASE_URL"] + "/traces"
"""


class ChatModel(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        body = json.dumps(REPLIES.get(self.path, {})).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PATCH = do_POST


@pytest.fixture
def model(monkeypatch):
    """It also receives any trace, with LangSmith turned on as a developer's shell may have it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatModel) as server:
        server.requests, url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "canned")
        monkeypatch.setenv("LANGSMITH_ENDPOINT", f"{url}/traces")
        monkeypatch.setenv("LANGSMITH_API_KEY", "canned")
        monkeypatch.setenv("LANGSMITH_TRACING", "true")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run(name, *arguments, typed="", **env):
    command = [sys.executable, f"examples/{name}.py", *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | env, input=typed, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_quick_start_adds_and_recalls_in_five_lines(tmp_path):
    assert len((ROOT / "examples/quickstart.py").read_text().splitlines()) <= 5
    allergy, home = run("quickstart", EBBING_DATA=str(tmp_path)).splitlines()[1::2]
    assert allergy.endswith("allergic to peanuts.") and home.endswith("I live in Lisbon.")


@pytest.mark.parametrize("name", ["openai_chat", "openai_agents_sdk", "langgraph_chat"])
def test_memory_reaches_the_prompt_the_turn_is_stored_and_no_trace_is_sent(
    name, served, model, user, tmp_path
):
    if name == "openai_agents_sdk":
        (tmp_path / "sitecustomize.py").write_text(TRACES_TO_THE_MODEL)
    with ebbing.connect_blocking(url=served) as memory:
        memory.remember(user, ALLERGY)
        with memory.changes(user) as events:
            env = {"EBBING_URL": served, "EBBING_USER": user, "PYTHONPATH": str(tmp_path)}
            assert run(name, SAID, typed=f"{SAID}\n\n", **env) == f"{ANSWER}\n"
            outcomes = (change.verb for change in events if change.data.turn_id and ".turn." in change.type)
            assert [next(outcomes), next(outcomes)] == ["applied", "applied"]
        assert [each.fact for each in memory.memories(user)] == [SAID, ALLERGY]
    ((path, body),) = model.requests
    assert path in REPLIES
    assert ALLERGY in body.decode() and SAID in body.decode()


def test_the_chat_loop_carries_the_conversation_on(served, model, user):
    assert (
        run("openai_chat", typed=f"{SAID}\nThanks\n", EBBING_URL=served, EBBING_USER=user)
        == f"{ANSWER}\n" * 2
    )
    messages = json.loads(model.requests[-1][1])["messages"]
    assert [message["content"] for message in messages[1:]] == [SAID, ANSWER, "Thanks"]


def test_no_example_hides_a_package():
    names = [path.stem for path in (ROOT / "examples").glob("*.py")]
    assert names
    assert [name for name in names if find_spec(name)] == []


def test_the_references_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EBBING_DATA", str(tmp_path))
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(code, {})
    printed = capsys.readouterr().out
    assert SAID in printed and "planning a hike" in printed and "added Alice plays the cello" in printed


def test_the_reference_names_every_method():
    reference = (ROOT / "docs/python.md").read_text()
    assert [name for name in vars(ebbing.Client) if name[0] != "_" and f"`{name}(" not in reference] == []
