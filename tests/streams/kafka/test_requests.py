"""Each operation takes effect once, however often it is delivered."""

import json

import pytest

from .plain import turn


def thrice(kafka, op, user, **fields):
    """Delivers one request on every partition. Returns its receipt, and a way to deliver it once more."""
    request_id = f"{user}-{op}"
    request = {"op": op, "user_id": user, "request_id": request_id, **fields}
    for partition in range(3):
        kafka.send("requests", request, partition=partition)
    first, *others = (reply.body["result"] for reply in kafka.replies(request_id, count=3))
    assert others == [first, first]

    def again():
        kafka.send("requests", request)
        assert kafka.replies(request_id, count=4)[-1].body["result"] == first

    return first, again


def verbs(kafka, user):
    seq = kafka.do("end_session", user, session_id="unused")["seq"]
    return [record.body["type"].rpartition(".")[2] for record in kafka.events(user, seq)]


def test_every_operation_takes_effect_once_and_each_delivery_gets_the_first_receipt(kafka, user):
    stored, remember = thrice(kafka, "remember", user, fact="Feels tired", tier="session", session_id="s")
    (exported,) = kafka.memories(user, min_seq=stored["seq"])
    memory = {"memory_id": stored["id"]}
    steps = [
        ("correct", memory | {"fact": "Feels sleepy"}, "corrected", "updated"),
        ("feedback", memory | {"verdict": "used"}, "reinforced", "reinforced"),
        ("end_session", {"session_id": "s"}, "ended", "evicted"),
        ("restore", memory, "restored", "restored"),
        ("pin", memory, "pinned", "updated"),
        ("forget", memory, "forgotten", "forgotten"),
        ("import", {"memories": [exported]}, "imported", "added"),
    ]
    repeats = [remember]
    for op, fields, action, _ in steps:
        receipt, again = thrice(kafka, op, user, **fields)
        assert receipt["action"] == action
        repeats.append(again)
    for again in repeats:
        again()

    assert verbs(kafka, user) == ["added", *(verb for *_, verb in steps)]
    assert kafka.facts(user, min_seq=receipt["seq"]) == ["Feels tired"]


def test_an_erase_delivered_again_spares_the_user_who_has_returned(kafka, user):
    kafka.do("remember", user, fact="Keeps bees")
    receipt, again = thrice(kafka, "erase", user)
    assert (receipt["action"], receipt["count"]) == ("erased", 1)
    kafka.send("turns", turn(user, "I live in Tartu."))
    assert kafka.facts(user, "1") == ["I live in Tartu."]

    again()

    assert verbs(kafka, user) == ["added", "erased", "added", "applied"]


def test_an_id_used_again_for_other_content_is_another_request(kafka, user):
    for fact in ("Keeps bees", "Drives a tram"):
        kafka.send("requests", {"op": "remember", "user_id": user, "request_id": user, "fact": fact})
    seq = max(reply.body["result"]["seq"] for reply in kafka.replies(user, count=2))
    assert kafka.facts(user, min_seq=seq) == ["Drives a tram", "Keeps bees"]


@pytest.mark.parametrize("long", [False, True])
def test_without_a_request_id_the_correlation_id_is_the_identity(kafka, user, long):
    request = {"op": "remember", "user_id": user, "fact": "Keeps bees"}
    start = user + "-" * 300 * long
    for count, end in enumerate("aab", 1):
        kafka.send("requests", request, headers={"correlation_id": start + end})
        replies = kafka.wait(
            "replies", lambda r: user.encode() in r.headers.get("correlation_id", b""), count
        )
    assert [reply.body["result"]["action"] for reply in replies] == ["stored", "stored", "duplicate"]


def test_another_users_memory_is_not_found(kafka, user):
    request = {"op": "forget", "memory_id": kafka.do("remember", user, fact="Keeps bees")["id"]}
    assert kafka.ask("requests", request | {"user_id": f"{user}-other"})["error"]["code"] == "not_found"


def test_an_import_that_fills_a_whole_record_is_refused_and_stops_nothing(kafka, user):
    (memory,) = kafka.memories(user, min_seq=kafka.do("remember", user, fact="Keeps bees")["seq"])
    request = {"op": "import", "user_id": user, "memories": [memory]}
    memory["quote"] = "x" * (8 * 2**20 - len(json.dumps(request)) - 200)

    assert kafka.ask("requests", request)["error"]["code"] == "invalid"
    assert kafka.do("erase", user)["count"] == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"op": "remember", "fact": "My password is tr0ub4dor"},
        {"op": "correct", "memory_id": "m", "fact": "密码是tr0ub4dor"},
        {"op": "remember", "fact": "My password is tr0ub4dor", "tier": "eternal"},
        {"op": "remember", "fact": "My password is tr0ub4dor", "reply_to": "elsewhere"},
        {"op": "remember", "fact": "Well. " * 12_000 + "My password is tr0ub4dor"},
    ],
)
def test_the_dead_letter_of_a_refused_request_does_not_copy_its_secret(kafka, user, fields):
    letter = kafka.dead_letter(kafka.send("requests", {"user_id": user, **fields}))
    assert letter["record"] is None and "tr0ub4dor" not in json.dumps(letter)
