"""One contract for both stores."""

import asyncio
from contextlib import closing
from itertools import count
from uuid import uuid4

import numpy as np
import pytest
from weaviate.connect import ConnectionParams

from ebbing.agents import patiently
from ebbing.stores import Database, Row, SQLiteStore, WeaviateStore
from harness.waiting import eventually


def weaviate_on(server, collection):
    return WeaviateStore(server.url, collection, grpc_port=server.grpc_port, api_key=server.api_key)


@pytest.fixture(params=["sqlite", "cluster"])
async def store(request, tmp_path):
    if request.param == "sqlite":
        with closing(Database(tmp_path)) as database:
            yield SQLiteStore(database)
    else:
        weaviate = weaviate_on(request.getfixturevalue("cluster").weaviate, f"C{uuid4().hex}")
        await weaviate.open()
        yield weaviate
        await weaviate.close()


def unit_vectors(rows, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(rows, 16)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def keys(rows):
    return sorted(row.key for row in rows)


async def test_a_row_comes_back_as_written_and_is_replaced_by_key(store):
    vector = unit_vectors(1)[0]
    body = ' {"text": "naïve 🐢 \\u0000 \'; --"} '
    await store.put([Row("ann", "k", "active", "old", 1, vector=vector)])
    await store.put([Row("ann", "k", "closed", body, 2**40, vector=vector)])
    (row,) = await store.get("ann", ["k", "missing"])
    assert (row.user_id, row.kind, row.body, row.position) == ("ann", "closed", body, 2**40)
    assert np.array_equal(row.vector, vector)
    assert await store.scan("ann", ["active"]) == []
    assert await store.get("ann", []) == await store.tagged("ann", []) == []


async def test_no_call_crosses_to_a_user_with_a_similar_id(store):
    users, vectors = ["ann", "ann_lee", "Ann", " ann", "ann ", "*", "%"], unit_vectors(1)
    await store.put([Row(user, "k", "active", user, 1, 5.0, ("t",), vectors[0]) for user in users])
    await store.delete("ann", ["k"])
    for user in users:
        reads = [
            store.get(user, ["k"]),
            store.scan(user, ["active"]),
            store.tagged(user, ["t"]),
            store.nearest(user, "active", vectors, 9, 0),
            store.due(user, 9, 9),
        ]
        assert [[row.body for row in await read] for read in reads] == [[] if user == "ann" else [user]] * 5


async def test_nearest_is_an_exact_scan(store):
    vectors, probes = unit_vectors(400), unit_vectors(20, seed=1)
    await store.put([Row("ann", str(n), "active", "", n, vector=vector) for n, vector in enumerate(vectors)])
    cosines = probes @ vectors.T
    expected = {str(n) for line in cosines for n in np.argsort(-line)[:5] if line[n] >= 0.55}
    assert keys(await store.nearest("ann", "active", probes, 5, 0.55)) == sorted(expected)


async def test_a_scan_goes_past_any_page_size(store):
    await store.put([Row("ann", str(n), "note", "", 11_000 - n) for n in range(10_100)])
    assert [row.position for row in await store.scan("ann", ["note", "outcome"])] == list(range(901, 11_001))


async def test_only_the_first_create_of_a_key_succeeds(store):
    assert await store.create(Row("ann", "k", "ledger", "first"))
    assert not await store.create(Row("ann", "k", "ledger", "second"))
    assert [row.body for row in await store.get("ann", ["k"])] == ["first"]


async def test_what_is_due_is_found_and_spent_rows_are_pruned(store):
    await store.put(
        [
            Row("ann", "due", "note", "", 1, due=10),
            Row("ann", "later", "note", "", 2, due=30),
            Row("bob", "never", "note", "", 1),
            Row("cy", "old", "spent", "", 1, due=10),
            Row("cy", "new", "spent", "", 2, due=30),
        ]
    )
    assert (await store.due_users(20, 9), keys(await store.due("ann", 20, 9))) == (["ann"], ["due"])
    await store.prune(20)
    assert keys(await store.get("cy", ["old", "new"])) == ["new"]
    await store.put([Row("ann", "due", "note", "", 3)])
    assert await store.due_users(20, 9) == []


async def test_only_a_stored_row_that_an_index_misses_is_half_written(store):
    sound, absent, damaged = (Row("ann", key, "outcome", "", 1_000_000, 5.0) for key in "abc")
    await store.put([sound, damaged._replace(due=None)])
    expected = [] if isinstance(store, SQLiteStore) else ["c"]
    assert await store.half_written([sound, absent, damaged]) == expected


async def test_every_acknowledged_vector_survives_weaviate_being_killed_in_mid_write(launcher, tmp_path):
    acknowledged, vectors, running = [], unit_vectors(2), True

    async def write(numbers):
        """As the journal does: after a failure, delete and write again."""
        while running:
            rows = [Row("ann", str(next(numbers)), "active", "", vector=vector) for vector in vectors]
            attempts = count()

            async def attempt(rows=rows, attempts=attempts):
                if next(attempts):
                    await store.delete("ann", keys(rows))
                await store.put(rows, [Row("ann", f"outcome {rows[0].key}", "outcome", "")])

            await patiently(attempt)
            acknowledged.extend(keys(rows))
            await asyncio.sleep(0.01)

    async def progress():
        before = len(acknowledged)
        await eventually(lambda: asyncio.sleep(0, len(acknowledged) > before + 100), seconds=60)

    with launcher.WeaviateServer(tmp_path) as server:
        store, numbers = weaviate_on(server, "Kill"), count()
        await store.open()
        writers = asyncio.gather(*(write(numbers) for _ in range(12)))
        for _ in range(3):
            await progress()
            server.kill()
            await asyncio.to_thread(server.start)
        await progress()
        running = False
        await writers
        assert keys(await store.nearest("ann", "active", vectors[:1], 10_000, -1)) == sorted(acknowledged)
        await store.close()


async def test_cluster_rows_that_outgrow_a_grpc_message_are_written_and_read(cluster, monkeypatch):
    channel = ConnectionParams._grpc_channel
    monkeypatch.setattr(
        ConnectionParams, "_grpc_channel", lambda *a, **k: channel(*a, **k | {"grpc_msg_size": 200_000})
    )
    monkeypatch.setattr("ebbing.stores.weaviate._BATCH_BYTES", 100_000)
    rows = [
        Row("ann", f"k{n}", "active", f"{n}" + "é" * 8_000, n, 5.0, ("t",), vector)
        for n, vector in enumerate(unit_vectors(40))
    ]
    decision = Row("ann", "decision", "ledger", "é" * 150_000, 2**40)
    store = weaviate_on(cluster.weaviate, f"C{uuid4().hex}")
    await store.open()
    try:
        await store.put(rows)
        assert await store.create(decision)
        assert [row.body for row in await store.scan("ann", ["active"])] == [row.body for row in rows]
        assert keys(await store.tagged("ann", ["t"])) == keys(rows)
        assert await store.scan("ann", ["ledger"]) == [decision]
        assert await store.due("ann", 9, 5_000)
        both = keys([*rows, decision])
        assert keys(await store.get("ann", [*both, "missing"])) == both
        assert keys([row async for row in store.everything()]) == both
    finally:
        await store.close()
