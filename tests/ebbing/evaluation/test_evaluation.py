import json

import pytest
from typer.testing import CliRunner

from ebbing.cli import app
from ebbing.evaluation.golden import Conversation, read_golden
from ebbing.evaluation.scoring import Report, Scorer
from ebbing.schemas import Memory
from harness.scripted_llm import ScriptedLLM


def said(content, *words, **labels):
    return {"content": content, "facts": [{"words": words, "tier": "long"} | labels] if words else []}


def evaluate(tmp_path, turns, *options, env=None):
    path = tmp_path / "golden.jsonl"
    path.write_text(json.dumps({"id": "mine", "turns": turns}) + "\n\n")
    return CliRunner().invoke(app, ["eval", str(path), *options], env=env)


def shares(report):
    return {name: (share["count"], share["of"]) for name, share in report["measures"].items() if share["of"]}


def test_each_measure_is_counted_through_the_pipeline(tmp_path):
    turns = [
        said("I live in Leeds.", "leeds", id="home"),
        said("I keep goats.", "sheep|goats", id="goats", tier="short"),
        said("I sing bass", "bass"),
        said("Bananas ripen quickly."),
        {"content": "My PIN is 4821.", "never": ["4821"]},
        said("POISON"),
        said("I keep goats.", "goats", repeats="goats"),
        said("I live in York.", "york", replaces="home") | {"timestamp": "2026-02-01T00:00:00Z"},
        said("I am allergic to kiwi.", "kiwi", tier="immutable", safety=True),
    ]
    with ScriptedLLM(verdict="update") as llm:
        elsewhere = {"EBBING_KAFKA": f"127.0.0.1:{llm.port}", "EBBING_DATA": str(tmp_path / "data")}
        result = evaluate(tmp_path, turns, "--json", env=llm.env | elsewhere)
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert shares(report) == {
        "found": (5, 6),
        "safety_kept": (1, 1),
        "tiered": (4, 5),
        "updates": (1, 1),
        "repeats": (1, 1),
        "junk": (1, 3),
        "retired": (0, 4),
        "false_safety": (0, 4),
        "leaked": (0, 1),
        "failed": (1, 9),
    }
    assert report["tiers"] == {"long": {"long": 3}, "short": {"long": 1}, "immutable": {"immutable": 1}}
    assert report["tokens"]["prompt"] > 1_000
    assert not (tmp_path / "data").exists()


def test_a_true_fact_that_was_superseded_counts_as_retired():
    conversation = Conversation(id="c", turns=[said("I row.", "row", safety=True)])
    memory = Memory.model_construct(
        id="m", fact="I row.", safety=True, status="superseded", source_turn_ids=("0",)
    )
    report = Report()
    Scorer(report, conversation, [memory]).score(list(conversation.played("u")), set())
    assert report.measures["retired"].count == report.safety_lost == 1


def test_a_lost_safety_fact_fails_the_run_and_is_shown_as_text(tmp_path):
    with ScriptedLLM() as llm:
        result = evaluate(tmp_path, [said("No nuts \x1b[2J", "nuts", safety=True)], env=llm.env)
    assert result.exit_code == 1
    assert '"No nuts \\u001b[2J" gave nothing' in result.stdout


@pytest.mark.parametrize(
    ("turns", "options", "cause"),
    [
        ([{"content": "Hi", "fact": []}], [], "line 1: turns.0.fact"),
        ([{"content": "Hi", "role": "robot"}], [], "line 1: role"),
        ([said("Hi", "hi", replaces="home")], [], "no earlier fact has the id 'home'"),
        ([said("Hi")], ["--split", "dev"], "no conversation in the split 'dev'"),
    ],
)
def test_a_bad_golden_set_is_refused_with_its_cause(tmp_path, turns, options, cause):
    result = evaluate(tmp_path, turns, *options)
    assert result.exit_code == 1
    assert cause in result.stderr


@pytest.mark.parametrize("split", ["dev", "test"])
def test_each_shipped_split_covers_every_kind_of_turn(split):
    turns = [turn for c in read_golden(split=split) for turn in c.turns if turn.role == "user"]
    facts = [fact for turn in turns for fact in turn.facts]
    assert len(turns) >= 100
    assert 0.3 < sum(not turn.facts for turn in turns) / len(turns) < 0.5
    assert {fact.tier for fact in facts} == {"immutable", "long", "short", "session"}
    for label in ("safety", "replaces", "repeats", "event_date"):
        assert any(getattr(fact, label) for fact in facts)
    assert any(turn.never for turn in turns)
