import csv
import io
import json
import random
import unicodedata
from datetime import UTC, datetime
from itertools import count, islice
from zoneinfo import ZoneInfo

import pytest

from ebbing.importing import Bad, Calendar, Placed, open_text, read_turns
from ebbing.schemas import Invalid

ROWS = [
    {
        "user_id": "ann",
        "role": "user",
        "content": "I moved to Köln, at last.",
        "timestamp": "2026-02-17 09:30",
    },
    {"user_id": "ann", "role": "assistant", "content": 'A "fine"\ncity.', "timestamp": "2026-02-17 09:31"},
    {"user_id": "007", "role": "user", "content": "I keep bees.", "timestamp": ""},
]
UNSAID = Calendar()


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def said(content, **fields):
    return {"role": "user", "content": content, **fields}


@pytest.fixture
def read(tmp_path):
    def read(content, user=None, encoding=None, calendar=UNSAID):
        path = tmp_path / "no-extension"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_text(path, encoding) as text:
            records = list(read_turns(text, user, calendar))
        return [r.turn for r in records if isinstance(r, Placed)], [r for r in records if isinstance(r, Bad)]

    return read


SAVED = {
    "array": json.dumps(ROWS),
    "indented": json.dumps(ROWS, indent=2),
    "item a line": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]",
    "one after another": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "fenced": f"```json\n{json.dumps(ROWS, indent=2)}\n```\n",
    "commented": "// from the help desk\n" + lines(ROWS),
    "blank lines": "\n" + lines(ROWS).replace("}\n", "}\n\n"),
    "joined with marks": "".join("\ufeff" + lines([row]) for row in ROWS),
    "utf-16": lines(ROWS).replace("\n", "\r\n").encode("utf-16"),
    "decomposed": unicodedata.normalize("NFD", lines(ROWS)),
    "camel case": lines(ROWS).replace("user_id", "userId").replace("timestamp", "createdAt"),
    "csv": table(ROWS),
    "excel": ("sep=;\n" + table(ROWS, delimiter=";") + ";;;\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": table(ROWS, delimiter="\t").encode("utf-16"),
    "titled": "Chat log\n\n" + table(ROWS).replace("user_id,role,content", "User ID, Role, Message"),
    "joined tables": table(ROWS[:1]) + table(ROWS[1:]),
    "null cells": table(ROWS).replace("bees.,", "bees.,NULL"),
}


@pytest.mark.parametrize("form", SAVED)
def test_however_a_file_is_saved_it_gives_the_same_turns_and_ids(read, form):
    clean, _ = read(lines(ROWS))
    assert [(t.user_id, t.content) for t in clean] == [(row["user_id"], row["content"]) for row in ROWS]
    assert read(SAVED[form]) == (clean, [])


@pytest.mark.parametrize("write", [lines, table])
def test_another_encoding_spoils_only_its_record_and_can_be_named(read, write):
    content = write(ROWS).encode("cp1252")
    turns, (bad,) = read(content)
    assert len(turns) == 2 and "--encoding" in bad.why
    assert read(content, encoding="cp1252") == read(write(ROWS))


def test_turns_may_be_wrapped_in_an_object_that_names_their_user(read):
    turns, _ = read(json.dumps({"user_id": "bo", "turns": [said("a"), said("b", user_id="cy")]}, indent=2))
    assert [(turn.user_id, turn.session_id) for turn in turns] == [("bo", None), ("cy", None)]


def test_each_bad_line_is_named_and_the_rest_are_read(read):
    content = (
        '{"role": "us\n' + lines([said("one"), said("x", role="cat"), 7]) + "oops\n" + lines([said("two")])
    )
    turns, bad = read(content, "ann")
    assert [turn.content for turn in turns] == ["one", "two"]
    assert [(b.where, b.why.partition(":")[0]) for b in bad] == [
        ("line 1", "not JSON"),
        ("line 3", "role"),
        ("line 4", "not a turn or a conversation"),
        ("line 5", "not JSON"),
    ]


def test_a_broken_item_of_an_array_costs_only_itself(read):
    turns, bad = read(
        json.dumps([said("one"), said("BREAK"), said("two")], indent=2).replace('"BREAK"', "?"), "ann"
    )
    assert [turn.content for turn in turns] == ["one", "two"]
    assert [b.where for b in bad] == ["line 6"] and "line 8" in bad[0].why


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_cut_anywhere_is_never_taken_for_whole(read, indent):
    whole = json.dumps(ROWS, indent=indent)
    for end in range(1, len(whole), 3):
        assert read(whole[:end])[1], whole[:end]


def test_bad_rows_are_named_by_the_line_on_which_they_start(read):
    content = 'role,content\nuser,"two\nlines"\nuser,one, two\nuser,"left open\nuser,kept\nuser\n'
    turns, bad = read(content, "ann")
    assert [turn.content for turn in turns] == ["two\nlines", "kept"]
    assert [b.where for b in bad] == ["line 4", "line 5", "line 7"]


def test_a_table_may_have_metadata_and_its_date_apart_from_its_time(read):
    (turn,), _ = read('role,text,date,time,metadata\nuser,hi,2026-02-17,09:30,"{""a"": 1}"\n', "ann")
    assert (turn.timestamp, turn.metadata) == (datetime(2026, 2, 17, 9, 30, tzinfo=UTC), {"a": 1})


def test_the_user_option_fills_in_and_never_overrides(read):
    content = lines([said("a"), said("b", user_id="bo")])
    assert [turn.user_id for turn in read(content, "ann")[0]] == ["ann", "bo"]
    assert "--user" in read(content)[1][0].why


def test_a_missing_value_is_not_a_user(read):
    turns, (bad,) = read("user_id,role,content\nNULL,user,hi\n", "ann")
    assert turns == [] and "missing value" in bad.why


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no turns"),
        ("[]", "no turns"),
        ("role,content\n", "no turns"),
        ("who,what\nann,hi\n", "header that names"),
        (b"PK\x03\x04\xff\x00\x08", "not JSON"),
        ("role,content,Content\nuser,a,b\n", "two columns"),
        ('{"format": "ebbing-export", "version": 1}', "ebbing import"),
    ],
)
def test_a_file_that_holds_no_turns_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(Invalid, match=cause):
        read(content, "ann")


def test_openai_conversations_are_sessions_and_may_hold_parts_and_tool_calls(read):
    parts = [{"type": "text", "text": "My cat."}, {"type": "image_url", "image_url": {"url": "x"}}]
    first = {"messages": [said(parts), {"role": "assistant", "tool_calls": []}, said("x", role="owl")]}
    turns, bad = read(lines([first, {"messages": [said("Hello.")]}]), "ann")
    assert [turn.content for turn in turns] == ["My cat.", "", "Hello."]
    assert turns[0].session_id == turns[1].session_id != turns[2].session_id
    assert [b.where for b in bad] == ["line 1, message 3"]


def test_sharegpt_speakers_become_roles(read):
    spoken = [{"from": who, "value": "Hi."} for who in ("human", "gpt", "observation")]
    turns, _ = read(json.dumps([{"id": 4, "conversations": spoken}], indent=1), "ann")
    assert [(t.role, t.session_id) for t in turns] == [("user", "4"), ("assistant", "4"), ("tool", "4")]


def tree(current):
    def node(parent, role, text, at, **rest):
        message = {"author": {"role": role}, "create_time": at, "content": {"parts": [text]}, **rest}
        return {"parent": parent, "message": message}

    mapping = {
        "edited": node("reply", "user", "I live in Graz.", 1_770_000_030),
        "root": {"parent": None, "message": None},
        "hidden": node("root", "system", "", None, metadata={"is_visually_hidden_from_conversation": True}),
        "hello": node("hidden", "user", "Hello.", None),
        "reply": node("hello", "assistant", "Hi.", 1_770_000_010),
        "first": node("reply", "user", "I live in Linz.", 1_770_000_020),
    }
    return {"id": "c1", "create_time": 1_770_000_000.5, "mapping": mapping, "current_node": current}


@pytest.mark.parametrize(("current", "last"), [("edited", "edited"), ("first", "first"), (None, "edited")])
def test_a_chatgpt_export_gives_its_live_branch(read, current, last):
    turns, _ = read(json.dumps([tree(current)]), "ann")
    assert [(t.session_id, t.turn_id) for t in turns] == [("c1", "hello"), ("c1", "reply"), ("c1", last)]
    assert turns[0].timestamp.timestamp() == 1_770_000_000.5


def test_a_tree_with_a_loop_is_one_bad_record(read):
    looped = tree("edited")
    looped["mapping"]["root"]["parent"] = "reply"
    turns, bad = read(json.dumps([looped, tree("first")]), "ann")
    assert len(turns) == 3 and [b.where for b in bad] == ["line 1, item 1"]


@pytest.mark.parametrize("stamp", [{}, {"timestamp": "2026-02-17"}])
def test_ids_tell_repeats_apart_and_survive_mending_and_appending(read, stamp):
    def ids(content):
        return [turn.turn_id for turn in read(content, "ann")[0]]

    yes = lines([said("Yes.", **stamp)])
    before = ids(yes + "{broken\n" + yes)
    after = ids(yes + lines([said("Mended.")]) + yes + yes)
    assert len(set(after)) == 4 and before == [after[0], after[2]]


def test_two_files_with_the_same_words_on_the_same_line_share_no_id(read):
    one, other = (
        read(lines([said(day, id=1), said("I am tired.", id=2)]), "ann")[0] for day in ("Mon", "Tue")
    )
    assert not {turn.turn_id for turn in one} & {turn.turn_id for turn in other}


@pytest.mark.parametrize("head", ["", "role,content\n"])
def test_an_endless_file_is_read_as_it_comes(head):
    line = "user,turn {}\n" if head else '{{"role": "user", "content": "turn {}"}}\n'
    endless = (head if head and not n else line.format(n) for n in count())
    assert len(list(islice(read_turns(endless, "ann", UNSAID), 100))) == 100


@pytest.mark.parametrize("seed", range(3))
def test_any_text_survives_every_format(read, seed):
    rng = random.Random(seed)
    pieces = [*'",;|\t\n\\{}[]#é\u2028 ', "```", "role,content", "word"]
    rows = [said("a" + "".join(rng.choices(pieces, k=12)) + "z") for _ in range(40)]
    for content in (lines(rows), table(rows), table(rows, delimiter=";"), json.dumps(rows, indent=1)):
        turns, bad = read(content, "ann")
        assert ([turn.content for turn in turns], bad) == ([row["content"] for row in rows], [])


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_file_gives_bad_records_or_a_message_and_never_a_crash(read, seed):
    rng, noticed = random.Random(seed), 0
    for content in [lines(ROWS), table(ROWS), json.dumps([tree("edited")], indent=1)] * 40:
        raw = bytearray(content.encode())
        for _ in range(3):
            raw[rng.randrange(len(raw))] = rng.choice(b'\x00\xff"{}[],:\n9-')
        try:
            noticed += bool(read(bytes(raw), "ann")[1])
        except Invalid:
            noticed += 1
    assert noticed > 60


@pytest.mark.parametrize(
    "text",
    [
        "2026-02-17T09:30:00Z",
        "2026-02-17 10:30+01:00",
        "2026/02/17 09:30",
        "17.02.2026 09:30",
        "2/17/2026 9:30 AM",
        "Tue, 17 Feb 2026 09:30:00 GMT",
        "Tue Feb 17 2026 11:30:00 GMT+0200 (Eastern European Standard Time)",
        "20260217093000",
        1771320600,
        "1771320600000",
    ],
)
def test_times_are_read_as_people_write_them(text):
    assert UNSAID.read(text) == datetime(2026, 2, 17, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "--day-first"),
        ("46070.39", "epoch"),
        ("1.77E+09", "epoch"),
        ("17 February", "lacks a year"),
        ("2026-02-17 09:30 IST", "offset"),
        ("soon", "not a date"),
    ],
)
def test_a_time_is_never_guessed(text, cause):
    with pytest.raises(Invalid, match=cause):
        UNSAID.read(text)


def test_the_calendar_settles_the_order_and_the_zone():
    tokyo = Calendar(day_first=True, zone=ZoneInfo("Asia/Tokyo"))
    assert (
        tokyo.read("01/02/2026 09:00") == tokyo.read("2026/02/01 09:00") == datetime(2026, 2, 1, tzinfo=UTC)
    )
    assert Calendar(day_first=False).read("01/02/2026").month == 1


@pytest.mark.parametrize(
    "text",
    ["202501311015", "20250131101500", "2025-01-31 10.15", "31.01.2025 10.15.00", "2025-01-31T10:15:00.00"],
)
def test_a_compact_or_dotted_time_is_neither_an_epoch_nor_a_fraction(text):
    assert UNSAID.read(text) == datetime(2025, 1, 31, 10, 15, tzinfo=UTC)


def test_a_date_whose_year_may_come_first_is_not_guessed():
    with pytest.raises(Invalid, match="begin with its year"):
        UNSAID.read("25-01-13 10:15")
    assert Calendar(day_first=True).read("13-01-25") == datetime(2025, 1, 13, tzinfo=UTC)


def test_json_may_have_its_date_apart_from_its_time():
    text = lines([said("Hello", user_id="ann", date="2025-01-31", time="10:15")])
    ((_, turn),) = read_turns(io.StringIO(text), None, UNSAID)
    assert turn.timestamp == datetime(2025, 1, 31, 10, 15, tzinfo=UTC)


def test_a_display_name_does_not_merge_the_users_of_two_conversations():
    messages = [said("Hello", username="John"), said("Hello", user_id="guest")]
    text = lines([{"user_id": "1", "messages": messages}, {"customer_id": "2", "messages": messages}])
    assert [turn.user_id for _, turn in read_turns(io.StringIO(text), None, UNSAID)] == [
        "1",
        "guest",
        "2",
        "guest",
    ]


def test_a_time_beside_a_date_changes_no_id_so_nothing_is_learned_twice():
    days = [said("Hello", user_id="ann", date="2025-01-31")] * 2
    timed = [turn | {"time": time} for turn, time in zip(days, ["10:15", "2.30 pm"], strict=True)]
    plain, exact = (
        [t for _, t in read_turns(io.StringIO(lines(each)), None, UNSAID)] for each in (days, timed)
    )
    assert [turn.turn_id for turn in exact] == [turn.turn_id for turn in plain]
    assert [turn.timestamp.hour for turn in exact] == [10, 14]


@pytest.mark.parametrize("time", ["N/A", "morning", "350ms", "45", "1738332000", "2025-01-31T14:00:00Z"])
def test_a_time_field_that_is_no_time_of_day_leaves_the_date_alone(time):
    text = lines([said("Hello", user_id="ann", date="2025-01-31", time=time)])
    ((_, turn),) = read_turns(io.StringIO(text), None, UNSAID)
    assert turn.timestamp == datetime(2025, 1, 31, tzinfo=UTC)


@pytest.mark.parametrize("text", ["14:00 31.01.25", "01-31-25 14:00", "2025-01-31 15.00+01:00"])
def test_a_date_with_one_reading_is_taken_whatever_its_punctuation(text):
    assert UNSAID.read(text) == datetime(2025, 1, 31, 14, tzinfo=UTC)
