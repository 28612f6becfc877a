import json

from bench import locomo
from bench.common import Options
from bench.year import Tally
from bench.year_story import DAYS, Probe, Value, story


def test_locomo_scores_the_share_of_evidence_found_and_shows_what_forgetting_costs(tmp_path):
    conversation = {
        "session_1_date_time": "9:05 am on 3 March, 2021",
        "session_1": [{"speaker": "Mira", "dia_id": "D1:1", "text": "I play the oboe in a wind quintet."}],
        "session_2_date_time": "6:40 pm on 9 July, 2023",
        "session_2": [{"speaker": "Mira", "dia_id": "D2:1", "text": "I have a whippet called Biscuit."}],
    }
    questions = [
        {"question": "Does Mira play the oboe?", "evidence": ["D1:01"], "category": 1},
        {"question": "What is Mira's whippet called?", "evidence": ["D2:1; D9:9"], "category": 1},
        {"question": "What is Mira's parrot called?", "evidence": ["D2:1"], "category": 5},
    ]
    file = tmp_path / "sample.json"
    file.write_text(json.dumps([{"conversation": conversation, "qa": questions}]))
    with Options(locomo=file, folder=tmp_path, peer=False) as options:
        (table,) = locomo.run(options)
    assert [row for row in table.rows if row[1] == "balanced"] == [
        ["on", "balanced", 0.5, 0.5, 1],
        ["off", "balanced", 1, 1, 2],
    ]


def test_a_story_names_each_value_first_on_the_day_that_it_becomes_true():
    for seed in range(20):
        year = story(seed)
        for value in (value for values in year.values.values() for value in values):
            assert value.day == next(day for day in range(DAYS) if value.name in " ".join(year.said[day]))


def test_the_first_result_is_judged_by_the_value_that_it_names():
    tally, probe = Tally(), Probe("Where do I live?", Value(90, "Ghent", "announced"), ["Porto"])
    for found in (["I left Porto for Ghent."], ["I live in Porto.", "Ghent is home."], ["I like tea."], []):
        tally.judge(probe, found)
    assert [tally.percent(verdict, "announced") for verdict in ("current", "stale", "neither")] == [
        25,
        25,
        50,
    ]
    assert tally.percent_in_reach("announced") == 50
