"""Three brokers and three Weaviate nodes, with one of each killed."""

import asyncio

import pytest

from chaos.workload import insisting
from harness.deployments import Deployment


def on(node):
    return {"weaviate": node.url, "weaviate_grpc_port": node.grpc_port}


@pytest.mark.timeout(400)
async def test_a_node_that_missed_an_erase_and_a_turn_serves_neither_wrongly(launcher, tmp_path):
    with (
        launcher.kafka_nodes(tmp_path / "k", 3) as brokers,
        launcher.weaviate_nodes(tmp_path / "w", 3) as nodes,
    ):
        env = launcher.Cluster(brokers[0], nodes[0]).env | {
            "EBBING_KAFKA": ",".join(b.address for b in brokers)
        }
        with Deployment(tmp_path, env, partitions=3, weaviate_replication=3) as deployment:
            deployment.worker("extract", "consolidate")
            recall = deployment.worker("recall")

            async def say(client, user, text):
                turn = {"user_id": user, "role": "user", "content": text, "turn_id": text}
                await insisting(lambda: client.add(turn, wait=True))

            async def facts(client, user):
                return {memory.fact for memory in await insisting(lambda: client.export(user))}

            async with deployment.client() as client:
                await say(client, "ann", "I breed canaries.")
                await say(client, "bob", "I keep bees.")
                zither = await client.remember("bob", "Owns a zither.", tier="long")
                nodes[2].kill()
                brokers[1].kill()
                await insisting(lambda: client.request({"op": "erase", "user_id": "ann", "request_id": "e"}))
                await insisting(
                    lambda: client.request(
                        {"op": "forget", "user_id": "bob", "memory_id": zither.id, "request_id": "f"}
                    )
                )
                said = {
                    "ann": "I row on Sundays.",
                    "bob": "I am allergic to walnuts.",
                    "dee": "I own a loom.",
                }
                await asyncio.gather(*(say(client, *each) for each in said.items()))
                await asyncio.to_thread(recall.stop)
                stale = deployment.process("worker", "--role=recall", **on(nodes[2]))
                await asyncio.gather(asyncio.to_thread(stale.start), asyncio.to_thread(nodes[2].start))
                assert await facts(client, "ann") == {said["ann"]}
                assert await facts(client, "bob") == {"I keep bees.", said["bob"]}
                assert await facts(client, "dee") == {said["dee"]}
