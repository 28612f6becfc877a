"""One deployment's life, in order: it is filled, rebuilt in every way, and then replayed from the start."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from ebbing.admin.rebuild import rebuild
from ebbing.agents import once_reachable
from ebbing.profiles.loading import load_profile
from ebbing.runtime.cluster.worker import ROLES
from ebbing.schemas import Misconfigured
from ebbing.stores import Decision, Repository, read_meta
from ebbing.streams import Reader, committed_offsets, create_topics, topic_names
from ebbing.streams.kafka.admin import administering
from harness.deployments import Deployment
from harness.scripted_llm import ScriptedLLM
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


@pytest.fixture
async def store(life, opened):
    async with opened(life.deployment) as own:
        yield own


async def contents(store, kinds=("active", "closed", "outcome", "note")):
    return {
        (r.user_id, r.key, r.kind): json.loads(r.body) async for r in store.everything() if r.kind in kinds
    }


async def ledgers(store):
    return {user: Decision(**body).ledger for (user, *_), body in (await contents(store, ["ledger"])).items()}


def test_it_refuses_while_workers_run(life):
    assert "workers are running (extract, consolidate, recall)" in life.refusal


async def test_it_drops_nothing_that_it_cannot_restore(life, store, ebbing):
    deployment, before = life.deployment, await contents(store)

    async def refusal(*arguments, **settings):
        status, output = await ebbing(deployment, "rebuild", *arguments, **settings)
        assert status == 1 and (await read_meta(store)).ready and await contents(store) == before
        return output

    assert "not empty" in await refusal()
    assert "no model 'missing'" in await refusal("--replace", embedding_model="missing")
    life.llm.down = True
    assert "503" in await refusal("--replace", embedding_model="bag")
    life.llm.down = False

    repository, now = Repository(store, load_profile(), timedelta(days=30)), datetime.now(UTC)
    ledger = (await repository.last_decision("ann")).ledger
    await repository.persist(Decision(ledger=ledger.changed(number=ledger.number + 1), at=now), now)
    assert "may not have been published" in await refusal("--replace")
    await store.delete("ann", [f"decision:{ledger.number + 1}"])


async def test_an_interrupted_replace_is_refused_by_workers_and_can_be_run_again(life, store, ebbing):
    before, old = await contents(store), await ledgers(store)

    def interrupt(users, total):
        yield next(users)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await rebuild(life.deployment.settings, replace=True, progress=interrupt)
    status, output = await ebbing(life.deployment, "worker")
    assert status == 1 and "run `ebbing rebuild` again" in output

    life.llm.requests.clear()
    assert await ebbing(life.deployment, "rebuild", embedding_model="bag") == (
        0,
        "written: users 3, memories 5, outcomes 3\n",
    )
    assert not [request for request in life.llm.requests if "messages" in request]
    assert await contents(store) == before
    assert (await read_meta(store)).embedder == "openai:bag"
    assert {len(row.vector) for row in await store.scan("ann", ["active", "closed"])} == {64}
    for user_id, new in (await ledgers(store)).items():
        assert new.seq >= old[user_id].seq and new.number >= 1
        assert new.changed(seq=0, number=0) == old[user_id].changed(seq=0, number=0)


async def test_the_dry_run_sees_every_user_and_changes_nothing(life, store, ebbing):
    before = await contents(store)
    _, output = await ebbing(life.deployment, "sweep", "--dry-run", "--days", "400", "--json")
    found = sorted((line["user_id"], line["reason"]) for line in map(json.loads, output.splitlines()))
    assert found == [*[("ann", "lifetime over")] * 2, ("ann", "purged"), ("bob", "lifetime over")]
    assert await contents(store) == before


async def test_a_lost_store_comes_back_and_a_replay_of_every_topic_adds_nothing(life, store, ebbing):
    deployment, kinds = life.deployment, ("active", "closed")
    before, old = await contents(store, (*kinds, "outcome")), await ledgers(store)
    await store.clear()
    assert "restore it with `ebbing rebuild`" in (await ebbing(deployment, "worker"))[1]
    life.llm.requests.clear()
    assert (await ebbing(deployment, "rebuild"))[0] == 0
    assert await contents(store, (*kinds, "outcome")) == before and not life.llm.requests

    for role, names in SOURCES.items():
        group = {"group_id": deployment.topic(role), "enable_auto_commit": False}
        async with AIOKafkaConsumer(**deployment.settings.connection.options(), **group) as consumer:
            places = [TopicPartition(deployment.topic(name), n) for name in names for n in range(3)]
            consumer.assign(places)
            await consumer.commit(dict.fromkeys(places, 0))
    assert not await caught_up(deployment)
    worker = deployment.worker(*ROLES[:3])
    await eventually(lambda: caught_up(deployment), seconds=60)
    assert await contents(store, kinds) == {key: body for key, body in before.items() if key[2] in kinds}
    assert not any(word in str(life.llm.requests) for word in ("canaries", "Sundays"))
    async with deployment.client() as client:
        assert [m.fact for m in await client.search("bob", "oboe", reinforce=False)] == ["I play the oboe."]
        for user_id in ("ann", "cy"):
            assert (await client.remember(user_id, "Likes figs.", tier="long")).seq > old[user_id].seq
    worker.stop()


async def test_a_topic_that_has_lost_records_or_is_gone_replaces_nothing(life, store, ebbing):
    deployment, before = life.deployment, await contents(store)
    topic = deployment.topic("changes")
    async with administering(deployment.settings.connection) as admin:
        await admin.delete_topics([topic])
    await eventually(lambda: topic_names(deployment.settings.connection), lambda names: topic not in names)
    assert "does not exist" in (await ebbing(deployment, "rebuild", "--replace"))[1]
    await once_reachable(create_topics, deployment.settings.connection, deployment.settings.topics)
    assert "has lost records" in (await ebbing(deployment, "rebuild", "--replace"))[1]
    assert await contents(store) == before and (await read_meta(store)).ready
