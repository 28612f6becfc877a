"""The promises hold on a Weaviate that writes late, indexes late, is restored or is wiped."""

import asyncio
import subprocess
from datetime import UTC, datetime

import pytest

from ebbing.schemas import EbbingError
from ebbing.streams import Reader, changes_in, partition_of
from harness.deployments import EBBING, Deployment
from harness.stores import files_holding, generations, raw_rows
from harness.waiting import eventually

pytestmark = pytest.mark.timeout(240)


@pytest.fixture(scope="module")
def weaviate(launcher, tmp_path_factory):
    """As Weaviate Cloud runs it, and with the server's own default of making a collection for any write."""
    env = {"ASYNC_INDEXING": "true", "AUTOSCHEMA_ENABLED": "true"}
    with launcher.WeaviateServer(tmp_path_factory.mktemp("weaviate"), env) as server:
        yield server
        server.kill()


@pytest.fixture
def deploy(launcher, cluster, weaviate, tmp_path):
    env = launcher.Cluster(cluster.kafka, weaviate).env
    return lambda **settings: Deployment(tmp_path, env, reply_partitions=1, **{"partitions": 1} | settings)


async def facts(client, user):
    """An error is allowed, and is asked through. A wrong answer is returned."""
    async with asyncio.timeout(60):
        while True:
            try:
                return {memory.fact for memory in await client.export(user)}
            except EbbingError as error:
                assert error.retryable


async def events(deployment):
    async with Reader(deployment.settings.connection) as reader:
        await reader.seek(deployment.topic("changes"))
        return [change async for change in changes_in(reader.to_end())]


async def doctor(deployment):
    done = await asyncio.to_thread(
        subprocess.run, [EBBING, "doctor"], env=deployment.env, capture_output=True
    )
    return done.stdout.decode()


async def test_a_write_that_arrives_after_an_erase_or_a_forget_brings_nothing_back(
    deploy, launcher, weaviate
):
    assert partition_of("ann", 3) != partition_of("bob", 3)  # so that neither write waits for the other
    with deploy(partitions=3) as deployment, launcher.Relay(weaviate.grpc_port) as relay:
        settings, first = deployment.settings, deployment.worker("consolidate", weaviate_grpc_port=relay.port)
        others = deployment.worker("extract", "recall", "reinforce")
        async with deployment.client() as client:
            await client.add("I keep bees.", user_id="bob", wait=True)
            relay.hold(from_bytes=b"decay_lambda")
            said = {"ann": "I breed canaries.", "bob": "I own a zither."}
            accepted = await client.publish(
                {"user_id": u, "role": "user", "content": t} for u, t in said.items()
            )
            await eventually(lambda: asyncio.sleep(0, b"canaries" in relay.held and b"zither" in relay.held))
            first.kill()
            await asyncio.to_thread(deployment.worker, "consolidate")
            await client.wait(accepted, timeout=60)
            await client.erase("ann")
            await client.forget("bob", (await client.search("bob", "zither"))[0].id)
            await client.add("I row on Sundays.", user_id="ann", wait=True)

            await asyncio.to_thread(relay.release)
            assert "canaries" in str(await raw_rows(settings, "ann")) and "zither" in str(
                await raw_rows(settings, "bob")
            )
            await asyncio.to_thread(others.stop)  # so that nothing is answered from RAM
            await asyncio.to_thread(others.start)
            assert await client.search("bob", "bees")
            await eventually(lambda: client.memories("bob"), lambda found: found[0].hit_count)
            assert (await facts(client, "ann"), await facts(client, "bob")) == (
                {"I row on Sundays."},
                {"I keep bees."},
            )


@pytest.mark.parametrize("running", [True, False])
async def test_an_older_copy_is_never_served_and_is_brought_up_to_date(deploy, weaviate, running):
    with deploy() as deployment:
        worker = deployment.worker("extract", "consolidate", "recall", cache_mb=0.001)
        async with deployment.client() as client:
            await client.add("I breed canaries.", user_id="ann", wait=True)
            await client.add("I keep bees.", user_id="bob", wait=True)
            backup = await asyncio.to_thread(weaviate.backup)
            await client.erase("ann")
            await client.add("I am allergic to walnuts.", user_id="bob", wait=True)
            if not running:
                await asyncio.to_thread(worker.stop)
            await asyncio.to_thread(weaviate.restore, backup)
            if not running:
                assert "partition 0 is behind the log" in await doctor(deployment)
                await asyncio.to_thread(worker.start)
            assert await facts(client, "ann") == set()
            assert await facts(client, "bob") == {"I keep bees.", "I am allergic to walnuts."}
            await client.add(["I am allergic to walnuts.", "I own a loom."], user_id="bob", wait=True)
            assert len(await client.export("bob")) == 3
        published = await events(deployment)
        assert len({change.id for change in published}) == len(
            {change.model_dump_json() for change in published}
        )
        assert "behind the log" not in await doctor(deployment)


async def test_a_wiped_store_is_never_taken_for_an_empty_one(deploy, weaviate):
    with deploy() as deployment:
        deployment.worker("extract", "consolidate", "recall", cache_mb=0.001)
        async with deployment.client() as client:
            await client.add("I am allergic to walnuts.", user_id="ann", wait=True)
            before = await client.remember("ann", "Keeps bees.", tier="long")
            await asyncio.to_thread(weaviate.wipe)
            await client.add(
                "I own a loom.", user_id="bob", wait=True
            )  # Weaviate makes up a collection for it
            await asyncio.to_thread(deployment.worker, "recall")
            assert await facts(client, "ann") == {"I am allergic to walnuts.", "Keeps bees."}
            assert await facts(client, "bob") == {"I own a loom."}
            assert (await client.remember("ann", "Likes figs.", tier="long")).seq == before.seq + 1
        await eventually(
            lambda: generations(deployment.settings), lambda found: len(found) == 1 and found[0].embedder
        )


async def test_repeats_and_updates_are_found_before_weaviate_has_indexed_them(deploy):
    """The other user takes the owner's RAM between the turns, and there are too many memories to read them all."""
    with deploy() as deployment:
        deployment.worker("extract", "consolidate", "recall", cache_mb=0.001)
        async with deployment.client() as client:
            await client.remember("ann", "Has parcel 0.", tier="long")
            (seed,) = await client.export("ann")
            many = [seed.changed(id=f"{n:08}{seed.id[8:]}", fact=f"Has parcel {n}.") for n in range(1, 320)]
            await client.import_memories("ann", many)

            async def said_again(first, then):
                await client.remember("ann", first, tier="long")
                for other in ("bob", "cy"):
                    await client.remember(other, first, tier="long")
                return (await client.remember("ann", then, tier="long")).action

            things = ["kite", "lamp", "atlas", "drum", "rug", "vase", "sledge", "telescope", "loom", "anvil"]
            assert [await said_again(*[f"I own a {thing}."] * 2) for thing in things] == ["duplicate"] * 10
            assert await said_again("I live in Graz.", "I moved to Cork.") == "replaced"


async def test_erased_and_forgotten_text_and_vectors_leave_weaviates_files_by_the_receipt(deploy, weaviate):
    seconds = {"retention_seconds": 10, "audit_window_seconds": 4, "erasure_target_seconds": 10}
    with deploy(**seconds, broker_delay_seconds=8) as deployment:
        deployment.worker("extract", "consolidate", "recall")
        async with deployment.client() as client:
            await client.add("I breed marmosets.", user_id="ann", wait=True)
            await client.add("I keep wombats.", user_id="bob", wait=True)
            stored = await client.remember("bob", "Owns a hurdy-gurdy.", tier="long")
            rows = await raw_rows(deployment.settings, "ann") + await raw_rows(deployment.settings, "bob")
            vectors = [
                row.vector.tobytes() for row in rows if row.kind == "active" and "wombats" not in row.body
            ]
            doomed = [b"marmosets", b"hurdy-gurdy", *vectors]
            assert len(doomed) == 4 and all(files_holding(weaviate.data_dir, each) for each in doomed)
            gone_by = (await client.erase("ann")).gone_by
            await client.forget("bob", stored.id)
            said = 0
            while await asyncio.to_thread(files_holding, weaviate.data_dir, *doomed):
                assert datetime.now(UTC) < gone_by
                await client.remember("cy", f"Has parcel {(said := said + 1)}.", tier="long")
            assert (
                await facts(client, "bob") == {"I keep wombats."}
                and len(await facts(client, "cy")) == said > 0
            )
