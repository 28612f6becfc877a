import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from ebbing.cli import app, progress
from ebbing.cli.query_options import filters
from harness.deployments import EBBING, Deployment
from harness.scripted_llm import ScriptedLLM

HOSTILE = "[bold]Likes[/nothing] :smile: \x1b]0;title\x07 \x9b2J \u202etea\nfor two"


class Shell:
    def __init__(self, *options, env=None):
        self.options, self.env = options, env

    def __call__(self, *arguments, status=0, input=None):
        words = [str(word) for word in (*arguments, *self.options)]
        result = CliRunner().invoke(app, words, input=input, env=self.env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)


@pytest.fixture
def local(tmp_path):
    return Shell("--data", tmp_path / "data")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("served")) as own:
        yield own.server()


@pytest.fixture(params=["embedded", "http", "cluster"])
def ebbing(request, local):
    if request.param == "http":
        return Shell("--url", request.getfixturevalue("server").url)
    return Shell(env=request.getfixturevalue("deployment").env) if request.param == "cluster" else local


@pytest.fixture
def chat(tmp_path):
    said = {
        900: "I have a dog named Pixel.",
        20: "I live in Graz.",
        10: "I live in Linz.",
        5: "I am allergic to sesame.",
    }
    rows = [f"user,{text},{datetime.now(UTC) - timedelta(days)}\n" for days, text in said.items()]
    path = tmp_path / "chat.csv"
    path.write_text("role,content,timestamp\n" + "".join(rows))
    return path


def exported(shell, *arguments):
    header, *memories = map(json.loads, shell("export", *arguments).stdout_bytes.splitlines())
    assert header == {"format": "ebbing-export", "version": 1}
    return [memory | {"seq": 0} for memory in memories]


def statements(memories):
    """A sweep may come between two looks, and leaves these as they are."""
    return {m["id"]: [entry for entry in m["history"] if entry["kind"] == "stated"] for m in memories}


def test_a_file_is_ingested_once_and_its_facts_can_be_followed(ebbing, chat, user):
    who = "--user", user
    assert "2 active, 1 superseded, 1 already past their lifetime" in ebbing("ingest", chat, *who).stdout
    before = exported(ebbing, *who)
    assert ebbing.json("ingest", chat, *who)["applied"] == 4
    assert statements(exported(ebbing, *who)) == statements(before)
    short = {memory["fact"].split()[-1][:-1]: memory["id"][:8] for memory in before}

    shown = ebbing("recall", "Where do I live?", "--no-reinforce", "--style", "scores", *who).stdout
    assert shown.startswith("[1]") and "retention" in shown and short["Linz"] in shown and "Graz" not in shown
    assert "superseded by" in ebbing("explain", "Where do I live?", short["Graz"], *who).stdout
    assert "Graz" in ebbing("history", short["Linz"], *who).stdout
    assert "Linz" in ebbing("forecast", "--days", 400, *who).stdout
    assert "Linz" not in ebbing("forecast", *who).stdout
    assert ebbing.json("hits", *who) == []
    assert "Pixel" in ebbing("tail", "--from-start", "--limit", 1, *who).stdout


def test_every_request_has_its_command(ebbing, user):
    who = "--user", user
    key = ebbing.json("remember", "Is waiting on hold", "--tier", "session", "--session", "s1", *who)["id"]
    assert ebbing.json("end-session", "s1", *who)["count"] == 1
    steps = [
        (["restore", key], "restored"),
        (["correct", key, "Is waiting for a call"], "corrected"),
        (["pin", key], "pinned"),
        (["pin", key, "--off"], "unpinned"),
        (["feedback", key, "wrong"], "unchanged"),
        (["forget", key], "forgotten"),
        (["erase", "--yes"], "erased"),
    ]
    assert [ebbing(*words, *who).stdout.split()[0] for words, _ in steps] == [action for _, action in steps]
    assert "no memory with that id" in ebbing("forget", key, *who, status=1).stderr


def test_every_user_of_a_folder_moves_without_loss(ebbing, chat, tmp_path, user):
    source, file = Shell("--data", tmp_path / "source"), tmp_path / "all.jsonl"
    # With nothing lapsed, a sweep at the destination has nothing to change.
    chat.write_text(chat.read_text().replace("I have a dog named Pixel.", "Hello."))
    source("ingest", chat, "--user", user)
    source("remember", "Is on hold", "--tier", "session", "--session", "s1", "--user", user)
    source("end-session", "s1", "--user", user)
    source("remember", HOSTILE, "--metadata", "n=3", "--user", f"{user}/é ..")
    source("export", "--all", "-o", file)
    assert file.stat().st_mode & 0o077 == 0
    assert ebbing.json("import", file) == {"imported": 5, "already_there": 0, "bad_records": 0}
    assert ebbing.json("import", file) == {"imported": 0, "already_there": 5, "bad_records": 0}
    assert exported(ebbing, "--user", user, "--user", f"{user}/é ..") == exported(source, "--all")


def test_import_names_what_it_cannot_take(local, chat, tmp_path):
    for name in ("ann", "bo"):
        local("remember", "Keeps bees", "--user", name)
    file = tmp_path / "all.jsonl"
    file.write_text(local("export", "--all").stdout + '{"fact": "cut sh')
    faults = local("import", file, "--user", "cy", status=1).stderr
    assert "line 3: a second user's" in faults and "line 4: not JSON" in faults
    assert len(local.json("memories", "--user", "cy")) == 1
    file.write_text('{"format": "ebbing-export", "version": 2}\n')
    assert "format 2" in local("import", file, status=1).stderr
    assert "ebbing ingest" in local("import", chat, status=1).stderr


def test_recall_passes_its_options_on_and_counts_hits(local, chat):
    local("ingest", chat, "--user", "ann")

    def facts(*options):
        return [
            m["fact"] for m in local.json("recall", "Where do I live?", "--user", "ann", *options)["memories"]
        ]

    assert facts("--at", datetime.now(UTC) - timedelta(15)) == ["I live in Graz."]
    assert (
        facts("--filter", "tier=long", "--policy", "product", "-n", 1, "--no-reinforce")[-1]
        == "I live in Linz."
    )
    assert "I live in Linz." not in facts("--filter", "tier=short", "--no-reinforce")
    assert facts("--max-tokens", 1) == []
    assert local.json("hits", "--user", "ann") == []
    facts()
    assert "Linz" in local("hits", "--user", "ann").stdout
    assert len(local.json("memories", "--user", "ann", "--status", "all")) == 4


def test_a_bad_record_is_named_and_fails_the_run_after_the_rest_is_stored(local, chat):
    chat.write_text(chat.read_text().replace("user,I live in Graz", "owl,I live in Graz"))
    result = local("ingest", chat, "--user", "ann", status=1)
    assert "chat.csv, line 3: role" in result.stderr and "3 turns of 1 user applied" in result.stdout


def test_a_users_text_stays_text(local):
    who = "--user", "\x1b[2Jann"
    key = local.json("remember", HOSTILE, "--tier", "short", *who)["id"]
    views = [
        ["recall", "tea"],
        ["memories"],
        ["history", key],
        ["explain", "tea", key],
        ["forecast", "--days", 99],
    ]
    for words in [*views, ["tail"]]:
        shown = local(*words, *who).stdout
        assert "[bold]Likes[/nothing] :smile:" in shown and shown.replace("\n", "").isprintable(), words
    as_json = local("memories", "--json", *who).stdout
    assert as_json.strip().isprintable() and json.loads(as_json)[0]["fact"] == HOSTILE


def test_erase_asks_first(local):
    local("remember", "Keeps bees", "--user", "ann")
    for refusal in ("n\n", "\n", ""):
        local("erase", "--user", "ann", input=refusal, status=1)
    assert "(1 memory)" in local("erase", "--user", "ann", input="y\n").stdout


@pytest.mark.parametrize(
    "words", [["recall", "q"], ["memories"], ["hits"], ["forecast"], ["tail"], ["export"], ["erase", "--yes"]]
)
def test_a_mistyped_folder_is_neither_made_nor_taken_for_empty(local, tmp_path, words):
    assert "there is no store in" in local(*words, "--user", "ann", status=1).stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["ingest", "missing.csv"], "cannot read missing.csv"),
        (["ingest", __file__, "--encoding", "klingon"], "--encoding"),
        (["recall", "q", "--at", "01/02/2026"], "--at"),
        (["recall", "q", "--filter", "colour=red"], "colour"),
        (["recall", "q", "--filter", "tier"], "NAME=VALUE"),
        (["recall", "q", "--data", "elsewhere"], "not both"),
        (["history", "abc"], "at least 8"),
        (["remember", " "], "fact"),
        (["export", "-o", "missing/file"], "--output"),
    ],
)
def test_bad_input_gets_a_message_that_names_it(server, words, cause):
    assert cause in Shell("--url", server.url)(*words, "--user", "ann", status=1).stderr


def test_a_long_wait_is_explained(local, chat, monkeypatch):
    monkeypatch.setattr(progress, "STALL_SECONDS", 0.05)
    with ScriptedLLM(latency=0.4) as llm:
        local.env = llm.env
        assert "still waiting" in local("ingest", chat, "--user", "ann").stderr


def test_a_closed_pipe_and_ctrl_c_are_quiet(server, user):
    Shell("--url", server.url)("remember", "Keeps bees", "--user", user)
    where = ["--url", server.url, "--user", user]
    with subprocess.Popen(
        [EBBING, "tail", "--from-start", *where], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as tail:
        assert b"Keeps bees" in tail.stdout.readline()
        tail.send_signal(signal.SIGINT)
        assert (tail.communicate()[1], tail.returncode) == (b"", 130)
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run([EBBING, "memories", *where], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert closed.stderr == b""


def test_help_loads_nothing_heavy():
    probe = (
        "import sys, ebbing.cli; print(*sorted({'pydantic', 'numpy', 'httpx', 'rich'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe]).strip() == b""


def test_a_repeated_metadata_filter_allows_any_of_its_values():
    assert filters(["metadata.a=1", "metadata.a=x", "metadata.b=2"]) == {"metadata": {"a": [1, "x"], "b": 2}}
