"""On a broker that asks for a login, and whose files we can read."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from aiokafka import AIOKafkaProducer

from ebbing.schemas import Misconfigured, TurnFailed
from ebbing.streams import Fetcher, topic_configs
from harness.deployments import Deployment
from harness.servers import free_ports
from harness.waiting import eventually

SECONDS = {
    "retention_seconds": 6,
    "audit_window_seconds": 4,
    "erasure_target_seconds": 7,
    "broker_delay_seconds": 8,
}


@pytest.fixture(scope="module")
def kafka(launcher, tmp_path_factory):
    with launcher.KafkaServer(tmp_path_factory.mktemp("sasl"), sasl=True) as server:
        yield server
        server.kill()


@pytest.fixture
def secured(kafka, cluster, llm, tmp_path):
    def deployment(**settings):
        login = {
            "EBBING_KAFKA": kafka.sasl_address,
            "kafka_username": kafka.user,
            "kafka_password": kafka.password,
        }
        return Deployment(
            tmp_path, cluster.env, partitions=2, reply_partitions=1, **llm.env | login | settings
        )

    return deployment


def over_tls(kafka):
    return {
        "EBBING_KAFKA": kafka.sasl_ssl_address,
        "kafka_ca_file": kafka.ca_file,
        "kafka_mechanism": "SCRAM-SHA-512",
    }


async def test_a_wrong_setting_stops_a_cluster_worker_at_once(secured, kafka, ebbing):
    cases = [
        ({"kafka_password": "wrong"}, "EBBING_KAFKA_PASSWORD"),
        (over_tls(kafka) | {"kafka_password": "wrong"}, "EBBING_KAFKA_PASSWORD"),
        (over_tls(kafka) | {"kafka_ca_file": "", "kafka_tls": True}, "EBBING_KAFKA_CA_FILE"),
        ({"kafka_username": "", "kafka_password": ""}, "wants a login"),
        ({"EBBING_KAFKA": kafka.address}, "takes no login"),
        ({"OPENAI_API_KEY": "wrong"}, "OPENAI_API_KEY"),
        ({"llm_model": "missing"}, "no model 'missing'"),
        ({"replication": 3}, "EBBING_REPLICATION is 3"),
        ({"weaviate_api_key": "wrong"}, "EBBING_WEAVIATE_API_KEY"),
        ({"weaviate_replication": 3}, "EBBING_WEAVIATE_REPLICATION is 3"),
    ]
    deployment = secured(embedding_model="bag")
    for settings, named in cases:
        status, output = await ebbing(deployment, "worker", **settings)
        assert status == 1 and named in output and kafka.password not in output
    with pytest.raises(Misconfigured, match="refused the login"):
        await secured(kafka_password="wrong").client().__aenter__()


async def test_a_cluster_worker_over_sasl_plain_reports_on_itself_without_user_text(secured, llm, ebbing):
    port = free_ports()[0]
    with secured(metrics_port=port, replication=1) as deployment:
        worker = deployment.worker()
        async with (
            deployment.client() as client,
            httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}") as http,
        ):
            llm.script.extend(["500", "500", "500"])  # its errors echo the turn
            await client.add("I breed canaries.", user_id="ann-1984", wait=True)
            with pytest.raises(TurnFailed):
                await client.add("POISON and ferrets.", user_id="ann-1984", wait=True)
            assert await client.search("ann-1984", "canaries")
            await eventually(lambda: client.hits("ann-1984"))
            await client.erase("ann-1984")
            assert await client.search("ann-1984", "canaries") == []
            await eventually(lambda: client.hits("ann-1984"), lambda hits: not hits)
            await client.add("I row on Sundays.", user_id="ann-1984", wait=True)
            assert "canaries" not in str(llm.requests[-1])
            assert (await http.get("/healthz")).is_success
            ready, metrics = (await http.get("/readyz")).json(), (await http.get("/metrics")).text
        assert (await ebbing(deployment, "doctor"))[0] == 0
    assert ready["ready"] and len(ready["parts"]) == 5
    for series in [
        f'lag_records{{topic="{deployment.topic("turns")}"}}',
        'stage_seconds_count{stage="extract"}',
        'llm_tokens_total{kind="prompt"}',
        'decisions_total{type="ebbing.memory.added"} 2',
        "dead_letters_total 1",
        'cache_reads_total{outcome="miss"}',
    ]:
        assert f"ebbing_{series}" in metrics
    log = worker.output.read_text()
    assert all({"timestamp", "level", "message"} <= json.loads(line).keys() for line in log.splitlines())
    assert "waiting" in log
    assert [word for word in ("canaries", "ferrets", "ann-1984") if word in log + metrics] == []
    turns = deployment.topic("turns")
    assert (await topic_configs(deployment.settings.connection, [turns]))[turns]["min.insync.replicas"] == "1"


def holders(kafka, deployment, *words):
    """The topics whose files hold any of these."""
    found = set()
    for file in kafka.log_dir.glob(f"{deployment.topic('')}*/*.log*"):
        try:
            if any(word.encode() in file.read_bytes() for word in words):
                found.add(file.parent.name.removeprefix(deployment.topic("")).rpartition("-")[0])
        except FileNotFoundError:
            continue
    return found


async def date_a_record_in_the_future(deployment):
    future = int((datetime.now(UTC) + timedelta(days=400)).timestamp() * 1000)
    async with AIOKafkaProducer(**deployment.settings.connection.options()) as producer:
        for name in ("turns", "changes"):
            for partition in range(2):
                value = b'{"user_id": "cy", "role": "user", "content": "hi"}' if name == "turns" else None
                await producer.send_and_wait(deployment.topic(name), value, b"future", partition, future)


async def test_over_tls_and_scram_erased_text_leaves_the_clusters_disk_by_the_receipt(secured, kafka):
    words = ("canaries", "ferrets", "zither")
    with secured(**over_tls(kafka), **SECONDS) as deployment:
        deployment.worker()
        await date_a_record_in_the_future(deployment)
        async with deployment.client() as client:
            await client.add("I keep bees.", user_id="bob", wait=True)
            await client.add("I breed canaries.", user_id="ann", wait=True)
            with pytest.raises(TurnFailed):
                await client.add("POISON and ferrets.", user_id="ann", wait=True)
            held = holders(kafka, deployment, *words)
            stored = await client.remember("bob", "Owns a zither.", tier="long")
            assert await client.search("ann", "canaries") and await client.search("bob", "zither")
            everywhere = {"turns", "requests", "commands", "changes", "queries", "replies", "dead-letters"}
            assert (held | holders(kafka, deployment, *words)) - {"decisions"} == everywhere
            receipts = [await client.forget("bob", stored.id), await client.erase("ann")]
        # From here on every partition is idle.
        while holders(kafka, deployment, *words) and datetime.now(UTC) < receipts[0].gone_by:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        assert holders(kafka, deployment, *words) == set()
        assert holders(kafka, deployment, "bees") == {"changes"}
        async with Fetcher(deployment.settings.connection) as fetcher:
            assert not any(
                (await fetcher.starts((deployment.topic("changes"), n) for n in range(2))).values()
            )


async def test_a_cluster_worker_stops_with_weaviates_reason_for_refusing_a_collection(
    launcher, cluster, tmp_path
):
    with (
        launcher.WeaviateServer(tmp_path, {"MAXIMUM_ALLOWED_COLLECTIONS_COUNT": "0"}) as weaviate,
        Deployment(tmp_path, launcher.Cluster(cluster.kafka, weaviate).env, partitions=1) as deployment,
        pytest.raises(launcher.HarnessError, match=r"(?s)exited.*maximum number of collections"),
    ):
        deployment.worker("consolidate")
