import json
from types import SimpleNamespace

import httpx
import pytest

from ebbing.http import create_app
from ebbing.schemas import DeadLetter, TurnFailed
from ebbing.streams import ORIGIN_HEADER, KafkaOutbox, Outgoing, Sender
from harness.waiting import eventually


async def fail(client, llm, user_id, text):
    llm.script.append("refusal")
    with pytest.raises(TurnFailed):
        await client.add(text, user_id=user_id, wait=True)


async def facts(client, user_id):
    return [memory.fact for memory in await client.memories(user_id)]


@pytest.fixture
def listed(ebbing):
    async def letters(deployment, user_id):
        _, output = await ebbing(deployment, "dead-letters", "list", "--json")
        return [line for line in map(json.loads, output.splitlines()) if line["user_id"] == user_id]

    return letters


@pytest.fixture
def broken(deployment, user, listed):
    """Sends an invalid record of the user's, and returns its origin once it has been set aside."""

    async def send(topic, **fields):
        async with Sender(deployment.settings.connection) as sender:
            body = json.dumps({"user_id": user, **fields}).encode()
            (origin,) = await sender.send([Outgoing(deployment.topic(topic), user, body)])
        await eventually(
            lambda: listed(deployment, user),
            lambda found: origin.model_dump() in [x["origin"] for x in found],
        )
        return origin

    return send


async def test_a_folders_letter_is_retried_once_and_an_erased_users_never(folder, llm, ebbing, listed):
    async with folder.client() as client:
        await fail(client, llm, "ann\x1b[2J", "I keep bees.")
        await fail(client, llm, "bob", "I breed canaries.")
        await client.erase("bob")
    _, output = await ebbing(folder, "dead-letters", "list")
    assert "ann\\x1b[2J  the LLM refused" in output and "bob" not in output and "bees" not in output
    llm.script.extend([None, "refusal"])  # the first call is the check at start
    status, output = await ebbing(folder, "dead-letters", "retry")
    assert status == 1 and "failed again" in output
    (letter,) = await listed(folder, "ann\x1b[2J")
    assert "I keep bees." in letter["record"]
    status, output = await ebbing(folder, "dead-letters", "retry")
    assert status == 0 and output.endswith("  applied\n")
    assert await ebbing(folder, "dead-letters", "retry") == (0, "no dead letters\n")
    assert "no dead letter from 'x'" in (await ebbing(folder, "dead-letters", "retry", "x"))[1]
    async with folder.client() as client:
        assert (await facts(client, "ann\x1b[2J"), await facts(client, "bob")) == (["I keep bees."], [])


@pytest.mark.parametrize(
    ("topic", "fields", "mend"),
    [
        ("turns", {"role": "caller", "content": "I keep bees."}, {"role": "user"}),
        ("requests", {"op": "remember", "fact": "I keep bees.", "tier": "eternal"}, {"tier": "long"}),
        ("requests", {"op": "remember", "fact": "My PIN is 4821"}, {"fact": "I keep bees."}),
    ],
)
async def test_a_mended_cluster_record_takes_effect_once(
    deployment, user, broken, ebbing, tmp_path, topic, fields, mend
):
    origin, file = str(await broken(topic, **fields)), tmp_path / "mended.json"
    assert (await ebbing(deployment, "dead-letters", "retry", origin))[0] == 1
    file.write_text(json.dumps({"user_id": "another"} | fields | mend))
    retry = ("dead-letters", "retry", origin, "--record", str(file))
    assert "names another user" in (await ebbing(deployment, *retry))[1]
    file.write_text(json.dumps({"user_id": user} | fields | mend))
    assert await ebbing(deployment, *retry) == (0, f"{origin}  sent\n")
    async with deployment.client() as client:
        (memory,) = await eventually(lambda: client.export(user))
        await eventually(lambda: ebbing(deployment, *retry), lambda result: "already applied" in result[1])
        assert await client.export(user) == [memory]


async def test_a_cluster_letter_of_coordinates_is_fetched_from_its_topic(
    deployment, user, ebbing, listed, clock
):
    settings = deployment.settings
    async with deployment.client() as client, Sender(settings.connection) as sender:
        ((_, after),) = accepted = await client.publish("I keep bees.", user_id=user)
        await client.wait(accepted)
        outbox = KafkaOutbox(settings.connection, settings.topics, sender)
        gone = after.origin.changed(offset=10**9)
        for origin in (after.origin, gone):
            await outbox.dead_letter(DeadLetter(cause="test", origin=origin, at=clock(), user_id=user))
    assert [letter["state"] for letter in await listed(deployment, user)] == ["applied", "open"]
    status, output = await ebbing(deployment, "dead-letters", "retry", str(after.origin), str(gone))
    assert status == 1 and "already applied" in output and "no longer kept" in output


async def test_an_erase_covers_cluster_letters_and_retries_on_their_way(
    deployment, user, broken, ebbing, listed, tmp_path
):
    origin = await broken("turns", role="caller", content="I breed canaries.")
    assert "canaries" in str(await listed(deployment, user))
    mended = json.dumps({"user_id": user, "role": "user", "content": "I breed canaries."})
    (tmp_path / "mended.json").write_text(mended)
    async with deployment.client() as client, Sender(deployment.settings.connection) as sender:
        await client.erase(user)
        assert [(x["state"], x["record"]) for x in await listed(deployment, user)] == [("erased", None)]
        assert [x.record for x in await client.dead_letters() if x.user_id == user] == [None]
        retry = ("dead-letters", "retry", str(origin), "--record", str(tmp_path / "mended.json"))
        assert "has been erased" in (await ebbing(deployment, *retry))[1]
        # A retry that passed its check just before the erase was applied.
        headers = [(ORIGIN_HEADER, origin.model_dump_json().encode())]
        await sender.send([Outgoing(deployment.topic("turns"), user, mended.encode(), headers)])
        await client.add("I play the oboe.", user_id=user, wait=True)
        assert await facts(client, user) == ["I play the oboe."]


async def served(client):
    transport = httpx.ASGITransport(create_app(client))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        return (await http.get("/v1/dead-letters")).json()["dead_letters"]


async def test_no_cluster_letter_shows_text_that_an_erase_should_have_taken(deployment, user, broken, listed):
    text = f"{user} breeds canaries"
    async with deployment.client() as client, Sender(deployment.settings.connection) as sender:
        nameless = json.dumps({"userId": user, "role": "user", "content": text}).encode()
        await sender.send([Outgoing(deployment.topic("turns"), user, nameless)])
        turn = await broken("turns", role="caller", content=text)
        await broken("queries", q=text, top_n=0)
        assert [text in letter["record"] for letter in await listed(deployment, user)] == [True, True]
        await client.erase(user)
        assert text not in str(await client.dead_letters())
        letters = await served(client)
    assert text not in str(letters)
    assert [x["state"] for x in letters if x["origin"] == turn.model_dump()] == ["erased"]


async def test_a_failed_turns_secret_is_never_shown_and_the_turn_can_be_retried(folder, llm, ebbing, listed):
    async with folder.client() as client:
        await fail(client, llm, "ann", "I keep bees. My password is tr0ub4dor")
        assert [letter["record"] for letter in await served(client)] == [None]
    assert [letter["record"] for letter in await listed(folder, "ann")] == [None]
    assert (await ebbing(folder, "dead-letters", "retry"))[1].endswith("  applied\n")


@pytest.mark.parametrize("command", ["dead-letters retry", "sweep", "sweep --dry-run", "rebuild --replace"])
async def test_a_command_that_needs_the_store_does_not_take_the_default_folder_for_a_url(
    ebbing, command, tmp_path
):
    no_folder = SimpleNamespace(env={"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)})
    status, output = await ebbing(no_folder, *command.split(), url="http://127.0.0.1:1")
    assert status == 1 and "cannot go through a URL" in output
