"""Weaviate as people run it."""

import asyncio
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
import numpy as np
import pytest
from weaviate.connect import ConnectionParams

from ebbing.schemas import Misconfigured, Unavailable
from ebbing.stores import Generation, Row, WeaviateAddress, WeaviateClient, WeaviateStore, identified

FIRST = Generation(partition=0, number=1, embedder="test")


@asynccontextmanager
async def store_on(server, replication=None, scheme="http"):
    url = server.url.replace("http", scheme)
    client = WeaviateClient(WeaviateAddress(url, grpc_port=server.grpc_port, api_key=server.api_key))
    try:
        await client.connect()
        yield WeaviateStore(client, f"C{uuid4().hex}", replication)
    finally:
        await client.close()


@pytest.mark.parametrize(
    ("address", "grpc"),
    [
        (WeaviateAddress("https://x1.c0.eu.gcp.weaviate.cloud/"), ("grpc-x1.c0.eu.gcp.weaviate.cloud", 443)),
        (WeaviateAddress("https://x1.weaviate.network"), ("x1.grpc.weaviate.network", 443)),
        (WeaviateAddress("https://x1.weaviate.cloud", "other", 9), ("other", 9)),
        (WeaviateAddress("http://weaviate:8080"), ("weaviate", 50051)),
    ],
)
def test_the_grpc_address_follows_from_the_url(address, grpc):
    assert address.grpc == grpc


async def test_a_cluster_that_refuses_a_collection_gives_its_reason(cluster):
    async with store_on(cluster.weaviate, replication=3) as store:
        with pytest.raises(Misconfigured, match=r"(?i)replica"):
            await store.create(FIRST)


async def test_a_cluster_that_refuses_one_index_type_is_offered_the_next(cluster, monkeypatch):
    monkeypatch.setattr(
        "ebbing.stores.weaviate._INDEXES", [{"vectorIndexType": "unheard of"}, {"vectorIndexType": "flat"}]
    )
    async with store_on(cluster.weaviate) as store:
        await asyncio.gather(store.create(FIRST), store.create(FIRST))
        assert await store.generations() == [FIRST]


async def test_tls_to_a_plain_cluster_port_is_named(cluster):
    with pytest.raises(Misconfigured, match=r"TLS to Weaviate failed.*(WRONG_VERSION|record layer)"):
        await store_on(cluster.weaviate, scheme="https").__aenter__()


async def test_cluster_rows_that_outgrow_a_grpc_message_are_written_and_read(cluster, monkeypatch):
    channel = ConnectionParams._grpc_channel
    monkeypatch.setattr(
        ConnectionParams, "_grpc_channel", lambda *a, **k: channel(*a, **k | {"grpc_msg_size": 200_000})
    )
    monkeypatch.setattr("ebbing.stores.weaviate._BATCH_BYTES", 100_000)
    rows = [
        identified(Row("ann", str(n), "active", "é" * 8_000, 1, vector=np.ones(4, "f4"))) for n in range(40)
    ]
    async with store_on(cluster.weaviate) as store:
        assert await store.scan(FIRST, "ann", ["memory"], 40, whole=True) == []
        await store.create(FIRST)
        await store.put(FIRST, rows)
        reads = [
            store.scan(FIRST, "ann", ["memory"], 40, whole=True),
            store.lookup(FIRST, "ann", [r.key for r in rows]),
        ]
        for found in await asyncio.gather(*reads):
            assert {row.id: row.body for row in found} == {row.id: row.body for row in rows}


@pytest.mark.parametrize("answer", [httpx.Response(404), httpx.Response(200, text="<html>")])
async def test_a_proxy_that_answers_in_weaviates_place_is_an_outage(answer, monkeypatch):
    monkeypatch.setattr(httpx, "AsyncHTTPTransport", lambda: httpx.MockTransport(lambda _: answer))
    client = WeaviateClient(WeaviateAddress("http://127.0.0.1:1"))
    for call in (WeaviateStore(client, "E").generations(), client.find("/schema/E")):
        with pytest.raises(Unavailable):
            await call
