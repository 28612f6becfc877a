"""One contract for what a decision reads, on SQLite and through an owner on Kafka and Weaviate."""

from contextlib import AsyncExitStack, closing
from datetime import timedelta
from uuid import uuid4

import numpy as np
import pytest

from ebbing.agents import PendingDecision, once_reachable, wall_clock
from ebbing.schemas import Memory
from ebbing.stores import Database, Note, Repository, SQLiteStore
from ebbing.streams import Owners, create_topics
from ebbing.wiring import Wiring
from harness.deployments import Deployment
from harness.stores import opened


class Forgetful(dict):
    def __setitem__(self, key, value):
        pass

    def setdefault(self, key, value):
        return value


@pytest.fixture(params=["sqlite", "cluster"])
async def store(request, tmp_path):
    """The cluster's owner keeps no user in RAM, so every read goes to Weaviate."""
    async with AsyncExitStack() as stack:
        env = request.getfixturevalue("cluster").env if request.param == "cluster" else None
        settings = Deployment(tmp_path, env, partitions=1, reply_partitions=1).settings
        wiring = Wiring(settings, stack, wall_clock)
        if not env:
            yield SQLiteStore(stack.enter_context(closing(Database(tmp_path))), wiring.filing)
            return
        await once_reachable(create_topics, settings.connection, settings.topics)
        owners = Owners((await stack.enter_async_context(opened(settings))).parts(settings, wiring), 2**20)
        stack.push_async_callback(owners.tasks.stop)
        owners.assign([0])
        await owners.taken()
        owners._owners[0]._held = Forgetful()
        yield owners


def unit_vectors(rows, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(rows, 16)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def memory(user_id, fact="A fact.", **fields):
    times = dict.fromkeys(["created_at", "stated_at", "last_accessed_at"], wall_clock())
    return Memory(
        **{"id": str(uuid4())} | fields, user_id=user_id, fact=fact, source="api", decay_lambda=0, **times
    )


async def decide(store, user_id, memories=(), vectors=(), notes=(), removed=()):
    pending = PendingDecision((await store.open(user_id)).ledger, wall_clock(), "/test")
    for each, vector in zip(memories, vectors, strict=True):
        pending.known.vectors[each.id] = vector
        pending.write("added", each, "")
    for note in notes:
        pending.note(note)
    for key in removed:
        pending.remove("forgotten", key, "")
    assert await store.commit(pending.decision())


async def read(store, user_id):
    return Repository(await store.open(user_id))


async def test_a_memory_comes_back_as_last_written(store):
    old, vectors = memory("ann", "old"), unit_vectors(1)
    new = old.changed(fact=" naïve 🐢 \0 '; -- ", status="superseded")
    await decide(store, "ann", [old], vectors)
    await decide(store, "ann", [new], vectors)
    found = await (await read(store, "ann")).get([old.id, "missing"])
    assert found.memories == {old.id: new.changed(seq=2)} and np.array_equal(
        found.vectors[old.id], vectors[0]
    )
    assert await (await read(store, "ann")).keys() == {old.id: "closed"}


async def test_no_call_crosses_to_a_user_with_a_similar_id(store):
    users, vectors = ["ann", "ann_lee", "Ann", " ann", "ann ", "*", "%"], unit_vectors(1)
    for user in users:
        await decide(
            store, user, [memory(user, user, id="k", attribute="t", expires_at=wall_clock())], vectors
        )
    await decide(store, "ann", removed=["k"])
    for user in users:
        own = await read(store, user)
        reads = [own.get(["k"]), own.memories(), own.neighbours(vectors, [], False), own.due(wall_clock())]
        reads.append(own.neighbours(-vectors, ["t"], False))
        facts = [[each.fact for each in (await found).memories.values()] for found in reads]
        assert facts == [[] if user == "ann" else [user]] * 5


@pytest.mark.parametrize("probes", [1, 3, 20])
async def test_nearest_is_exact(store, probes):
    vectors, asked = unit_vectors(400), unit_vectors(probes, seed=1)
    await decide(store, "ann", [memory("ann", id=str(n)) for n in range(400)], vectors)
    expected = {str(n) for line in asked @ vectors.T for n in np.argsort(-line)[:5] if line[n] >= 0.5}
    found = await (await store.open("ann")).nearest("active", asked, 5, 0.5)
    assert expected and sorted(row.key for row in found) == sorted(expected)


async def test_a_decision_and_a_read_go_past_any_page_or_record_size(store):
    notes = [Note(key=str(n), at=wall_clock()) for n in range(10_100)]
    await decide(store, "ann", notes=notes)
    assert len(await (await store.open("ann")).scan(["note"])) == len(notes)


async def test_what_is_due_is_found(store):
    await decide(store, "ann", notes=[Note(key="old", at=wall_clock() - timedelta(days=32))])
    await decide(store, "ann", notes=[Note(key="new", at=wall_clock())])
    assert (await (await read(store, "ann")).due(wall_clock())).notes.keys() == {"old"}
