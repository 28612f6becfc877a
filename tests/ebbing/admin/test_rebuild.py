"""One deployment's life, in order: it is filled, rebuilt in every way, and then replayed from the start."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from ebbing.admin.rebuild import rebuild
from ebbing.agents import once_reachable
from ebbing.runtime.cluster.claims import ROLES
from ebbing.schemas import Misconfigured
from ebbing.stores import alive, matches
from ebbing.streams import Reader, committed_offsets, create_topics, topic_names
from ebbing.streams.kafka.admin import administering
from harness.deployments import Deployment
from harness.scripted_llm import ScriptedLLM
from harness.stores import drop_all, generations, opened, raw_rows
from harness.waiting import eventually

SOURCES = {"extract": ["turns"], "consolidate": ["requests", "commands", "commands.urgent"]}


async def fill(client):
    long_ago = datetime.now(UTC) - timedelta(days=50)
    await client.add(
        {"role": "user", "content": "I live in Graz.", "timestamp": long_ago}, user_id="ann", wait=True
    )
    await client.add("I moved to Malmö.", user_id="ann", wait=True)
    await client.remember("ann", "Waiting for a parcel.", tier="session", session_id="s")
    await client.end_session("ann", "s")
    await client.forget("ann", (await client.remember("ann", "Owns a zither.", tier="long")).id)
    await client.add("I breed canaries.", user_id="bob", wait=True)
    await client.remember("bob", "Collects stamps.", tier="long")
    await client.erase("bob")
    await client.add("I play the oboe.", user_id="bob", wait=True)
    await client.add("I row on Sundays.", user_id="cy", wait=True)
    await client.erase("cy")
    await client.remember("ann", "Keeps bees.", tier="long")


async def caught_up(deployment):
    connection = deployment.settings.connection
    async with Reader(connection) as reader:
        for role, names in SOURCES.items():
            ends = await reader.end_offsets(*map(deployment.topic, names))
            if not ends.items() <= (await committed_offsets(connection, deployment.topic(role))).items():
                return False
    return True


@pytest.fixture(scope="module")
def life(cluster, tmp_path_factory):
    async def live(deployment):
        async with deployment.client() as client:
            await fill(client)
        with pytest.raises(Misconfigured) as refusal:
            await rebuild(deployment.settings, replace=True)
        await eventually(lambda: caught_up(deployment))
        return str(refusal.value)

    with (
        ScriptedLLM() as llm,
        Deployment(tmp_path_factory.mktemp("life"), cluster.env, **llm.env) as deployment,
    ):
        worker = deployment.worker("extract", "consolidate", "recall")
        refusal = asyncio.run(live(deployment))
        worker.stop()
        yield SimpleNamespace(deployment=deployment, llm=llm, refusal=refusal)


async def contents(life, kinds=("active", "closed", "outcome", "note")):
    """The live rows, which must be what the ledgers vouch for."""
    found = {}
    async with opened(life.deployment.settings) as store:
        projection = store.projection
        for ledger in map(projection.ledgers.get, projection.users()):
            rows = alive(
                ledger,
                await projection.scan(
                    ledger, projection.ledgers.layout(ledger.user_id).generations, whole=True
                ),
            )
            assert matches(ledger, rows)
            found |= {(r.user_id, r.key, r.kind): json.loads(r.body) for r in rows if r.kind in kinds}
    return found


async def ledgers(life):
    async with opened(life.deployment.settings) as store:
        return {user_id: store.projection.ledgers.get(user_id) for user_id in store.projection.users()}


def test_it_refuses_while_workers_run(life):
    assert "workers are running (extract, consolidate, recall)" in life.refusal


async def test_it_changes_nothing_without_its_embedder(life, ebbing):
    deployment, before = life.deployment, await generations(life.deployment.settings)

    async def refusal(*arguments, **settings):
        status, output = await ebbing(deployment, "rebuild", *arguments, **settings)
        assert status == 1 and await generations(deployment.settings) == before
        return output

    assert "rebuild --replace" in await refusal(embedding_model="bag")
    assert "no model 'missing'" in await refusal("--replace", embedding_model="missing")
    life.llm.down = True
    assert "503" in await refusal("--replace", embedding_model="bag")
    life.llm.down = False


async def test_an_interrupted_change_of_model_is_refused_by_workers_and_can_be_run_again(life, ebbing):
    settings, before, old = life.deployment.settings, await contents(life), await ledgers(life)

    def interrupt(partitions, total):
        yield partitions[0]
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await rebuild(
            settings.model_copy(update={"embedding_model": "bag"}), replace=True, progress=interrupt
        )
    for model in ("", "bag"):
        status, output = await ebbing(life.deployment, "worker", embedding_model=model)
        assert status == 1 and "rebuild --replace" in output

    life.llm.requests.clear()
    assert await ebbing(life.deployment, "rebuild", "--replace", embedding_model="bag") == (
        0,
        "written: users 3, memories 5, outcomes 3\n",
    )
    assert not [request for request in life.llm.requests if "messages" in request]
    assert await contents(life) == before and await ledgers(life) == old
    assert [each.embedder for each in await generations(settings)] == ["openai:bag"] * 3
    assert {len(row.vector) for row in await raw_rows(settings, "ann") if row.vector is not None} == {64}
    assert (await ebbing(life.deployment, "rebuild", "--replace"))[0] == 0


async def test_the_dry_run_sees_every_user_and_changes_nothing(life, ebbing):
    before = await contents(life)
    _, output = await ebbing(life.deployment, "sweep", "--dry-run", "--days", "400", "--json")
    found = sorted((line["user_id"], line["reason"]) for line in map(json.loads, output.splitlines()))
    assert found == [*[("ann", "lifetime over")] * 2, ("ann", "purged"), ("bob", "lifetime over")]
    assert await contents(life) == before


async def test_a_lost_store_comes_back_and_a_replay_of_every_topic_adds_nothing(life, ebbing):
    deployment, kinds = life.deployment, ("active", "closed")
    before, old = await contents(life, (*kinds, "outcome")), await ledgers(life)
    await drop_all(deployment.settings)
    life.llm.requests.clear()
    assert (await ebbing(deployment, "rebuild"))[0] == 0
    assert await contents(life, (*kinds, "outcome")) == before and not life.llm.requests

    for role, names in SOURCES.items():
        group = {"group_id": deployment.topic(role), "enable_auto_commit": False}
        async with AIOKafkaConsumer(**deployment.settings.connection.options(), **group) as consumer:
            places = [TopicPartition(deployment.topic(name), n) for name in names for n in range(3)]
            consumer.assign(places)
            await consumer.commit(dict.fromkeys(places, 0))
    assert not await caught_up(deployment)
    worker = deployment.worker(*ROLES[:3])
    await eventually(lambda: caught_up(deployment), seconds=60)
    assert await contents(life, kinds) == {key: body for key, body in before.items() if key[2] in kinds}
    assert not any(word in str(life.llm.requests) for word in ("canaries", "Sundays"))
    async with deployment.client() as client:
        assert [m.fact for m in await client.search("bob", "oboe", reinforce=False)] == ["I play the oboe."]
        for user_id in ("ann", "cy"):
            assert (await client.remember(user_id, "Likes figs.", tier="long")).seq > old[user_id].seq
    worker.stop()


async def test_what_the_topic_has_lost_is_kept_from_the_store_and_a_loss_of_both_must_be_accepted(
    life, ebbing
):
    deployment, before = life.deployment, await contents(life)
    topic = deployment.topic("changes")
    async with administering(deployment.settings.connection) as admin:
        await admin.delete_topics([topic])
    await eventually(lambda: topic_names(deployment.settings.connection), lambda names: topic not in names)
    assert "does not exist" in (await ebbing(deployment, "rebuild", "--replace"))[1]
    await once_reachable(create_topics, deployment.settings.connection, deployment.settings.topics)
    assert (await ebbing(deployment, "rebuild", "--replace"))[0] == 0 and await contents(life) == before

    await drop_all(deployment.settings)
    status, output = await ebbing(deployment, "rebuild")
    assert (
        status == 1
        and "has lost records" in output
        and "behind the log" in (await ebbing(deployment, "doctor"))[1]
    )
    assert (await ebbing(deployment, "rebuild", "--accept-loss"))[0] == 0
    assert await contents(life) == {key: body for key, body in before.items() if key[2] == "note"}


async def test_a_store_that_kafka_knows_nothing_of_is_left_alone(life):
    deployment, before = life.deployment, await raw_rows(life.deployment.settings, "ann")
    connection, names = deployment.settings.connection, {*map(deployment.topic, ["ledgers", "decisions"])}
    async with administering(connection) as admin:
        await admin.delete_topics(list(names))
    await eventually(lambda: topic_names(connection), names.isdisjoint)
    with pytest.raises(Misconfigured, match="Kafka knows nothing of"):
        await rebuild(deployment.settings)
    assert before and {row.id for row in await raw_rows(deployment.settings, "ann")} == {
        row.id for row in before
    }
