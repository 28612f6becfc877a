"""An erase covers what was accepted before it and nothing after, and waits for no model."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from ebbing.agents import once_reachable
from ebbing.schemas import Erase, Perform, TurnFailed, covers
from ebbing.streams import Markers, Outgoing, Reader, Sender, create_topics
from harness.deployments import Deployment
from harness.scripted_llm import ScriptedLLM
from harness.waiting import eventually


async def send_erase(deployment, user):
    async with Sender(deployment.settings.connection) as sender:
        body = json.dumps({"op": "erase", "user_id": user}).encode()
        return (await sender.send([Outgoing(deployment.topic("requests"), user, body)]))[0]


async def test_on_a_cluster_a_turn_sent_after_an_erase_is_kept_however_late_the_erase_is_applied(
    cluster, tmp_path
):
    with Deployment(tmp_path, cluster.env, partitions=2) as deployment:
        await once_reachable(create_topics, deployment.settings.connection, deployment.settings.topics)
        async with deployment.client() as client:
            before = await client.publish("I breed canaries.", user_id="ann")
            await send_erase(deployment, "ann")
            await client.add("I row on Sundays.", user_id="ann")
            deployment.worker("extract", "recall")
            async with Reader(deployment.settings.connection) as reader:
                # Both turns' commands are now ahead of the erase, which has one more topic to cross.
                await eventually(
                    lambda: reader.end_offsets(deployment.topic("commands")), lambda e: sum(e.values()) == 2
                )
            async with client.changes("ann") as events, asyncio.timeout(60):
                deployment.worker("consolidate")
                while (await anext(events)).verb != "erased":
                    pass
                while (event := await anext(events)).verb != "applied":
                    pass
            assert [m.fact for m in await client.search("ann", "", min_seq=event.data.seq)] == [
                "I row on Sundays."
            ]
            with pytest.raises(TurnFailed, match="erased"):
                await client.wait(before)


async def test_on_a_cluster_an_unfinished_decision_holds_up_no_erase_while_the_embedder_is_down(
    launcher, cluster, tmp_path
):
    with (
        ScriptedLLM() as llm,
        Deployment(tmp_path, cluster.env, partitions=1, embedding_model="bag", **llm.env) as deployment,
        launcher.Relay(cluster.weaviate.grpc_port) as relay,
    ):
        first = deployment.worker("extract", "consolidate", weaviate_grpc_port=relay.port)
        async with deployment.client() as client:
            relay.hold(from_bytes=b"decay_lambda")
            await client.add("I breed canaries.", user_id="ann")
            await eventually(lambda: asyncio.sleep(0, b"canaries" in relay.held))
            first.kill()
            llm.down = True
            await asyncio.to_thread(deployment.worker, "consolidate")
            assert (await asyncio.wait_for(client.erase("ann"), 30)).count == 1


async def test_on_a_cluster_an_erase_goes_by_the_brokers_clock(cluster, tmp_path):
    settings = Deployment(tmp_path, cluster.env, partitions=1).settings
    connection, topics = settings.connection, settings.topics
    await once_reachable(create_topics, connection, topics)
    async with Sender(connection) as sender, Reader(connection) as reader:
        origins = []
        for topic in ("turns", "requests", "turns"):
            origins += await sender.send([Outgoing(topics[topic], "ann", b"{}")])
            await asyncio.sleep(0.01)
        slow_clock = datetime.now(UTC) - timedelta(minutes=1)
        erase = Perform(request=Erase(user_id="ann"), origin=origins[1], at=slow_clock)
        stamp = (await reader.record_at(origins[1])).timestamp / 1000
        marker = (await (await Markers.of(connection, topics, reader)).marked(erase, stamp)).offsets
    assert [covers(marker, origin) for origin in origins] == [True, True, False]
