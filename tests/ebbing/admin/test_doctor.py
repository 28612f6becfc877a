import json
import logging

import httpx
import pytest
from aiokafka.admin import NewPartitions, NewTopic

from ebbing.agents import PendingDecision, once_reachable
from ebbing.schemas import encode
from ebbing.stores import FILE_NAME, Ledger
from ebbing.streams import Outgoing, Sender, Topics, check_topics, create_topics, was_repartitioned
from ebbing.streams.kafka.admin import administering
from ebbing.streams.kafka.drift import drift
from ebbing.streams.topics import Spec
from harness.servers import free_ports
from harness.waiting import eventually


@pytest.fixture
def faults(ebbing):
    async def examine(deployment, **settings):
        status, output = await ebbing(deployment, "doctor", "--json", **settings)
        found = [line for line in map(json.loads, output.splitlines()) if line["status"] == "fault"]
        assert status == bool(found)
        return "\n".join(f"{line['check']}: {line['message']} / {line['fix']}" for line in found)

    return examine


async def by_hand(deployment, name, config):
    async with administering(deployment.settings.connection) as admin:
        await admin.create_topics([NewTopic(deployment.topic(name), 2, 1, topic_configs=config)])


def drifted(name, **changed):
    config = Topics().specs()[name].config | {"file.delete.delay.ms": "60000"}
    config |= {key.replace("_", "."): str(value) for key, value in changed.items()}
    return [item.setting for item in drift(Topics(), name, config)]


def test_our_own_settings_and_stricter_ones_pass():
    assert not any(drifted(name) for name in Topics().specs())
    assert not drifted("ebbing.replies", retention_ms=86_400_000, segment_ms=1000)
    assert not drifted("ebbing.reinforce-hits-changelog", cleanup_policy="delete, compact")


@pytest.mark.parametrize(
    ("topic", "setting", "value"),
    [
        ("turns", "retention_ms", -1),
        ("commands", "retention_ms", 8 * 86_400_000),
        ("dead-letters", "cleanup_policy", "compact"),
        ("queries", "message_timestamp_type", "CreateTime"),
        ("replies", "segment_ms", 7 * 86_400_000),
        ("requests", "file_delete_delay_ms", 3_600_000),
        ("changes", "cleanup_policy", "compact,delete"),
        ("changes", "max_compaction_lag_ms", 2**63 - 1),
        ("changes", "min_compaction_lag_ms", 0),
        ("changes", "delete_retention_ms", 86_400_000),
    ],
)
def test_a_setting_that_breaks_a_promise_is_named(topic, setting, value):
    assert drifted(f"ebbing.{topic}", **{setting: value}) == [setting.replace("_", ".")]


@pytest.mark.parametrize("setting", ["file.delete.delay.ms", "max.compaction.lag.ms", "cleanup.policy"])
def test_a_setting_that_the_broker_lacks_is_named_as_unchecked(setting):
    config = Topics().specs()["ebbing.changes"].config | {"file.delete.delay.ms": "60000"}
    del config[setting]
    (item,) = drift(Topics(), "ebbing.changes", config)
    assert item.unchecked and not item.fatal
    assert f"no {setting} for ebbing.changes, so we cannot rule out that" in str(item)


def test_any_compacted_topic_is_held_to_its_own_spec():
    class WithState(Topics):
        def specs(self):
            return super().specs() | {"state": Spec(1, {"cleanup.policy": "compact"})}

    def found(policy):
        config = {"cleanup.policy": policy, "retention.ms": "-1", "file.delete.delay.ms": "0"}
        return [(item.setting, item.fatal) for item in drift(WithState(), "state", config)]

    assert found("compact") == []
    assert found("delete") == found("compact,delete") == [("cleanup.policy", True)]


async def test_a_new_folder_is_healthy_and_is_not_created(folder, ebbing):
    status, output = await ebbing(folder, "doctor", polcy="blend")
    assert status == 0 and "EBBING_POLCY is not a setting" in output
    assert not folder.settings.data.exists()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"partitions": "many"}, "settings: settings: partitions"),
        ({"profile": "dentist"}, "profile: profile 'dentist' is not a file"),
        ({"OPENAI_API_KEY": "wrong"}, "check OPENAI_API_KEY"),
        ({"llm_model": "missing"}, "no model 'missing'"),
        ({"embedding_model": "missing"}, "embedder: "),
        ({"data": __file__}, "not a folder that we can write to"),
    ],
)
async def test_a_bad_setting_is_named(folder, faults, settings, named):
    assert named in await faults(folder, **settings)


async def test_a_folder_in_use_is_no_fault_but_another_model_or_damage_is(folder, faults):
    async with folder.client() as client:
        await client.remember("ann", "Keeps bees.", tier="long")
        assert not await faults(folder)
    assert not await faults(folder)
    assert "rebuild --replace" in await faults(folder, embedding_model="bag")
    file = folder.settings.data / FILE_NAME
    file.write_bytes(file.read_bytes()[:8192].ljust(file.stat().st_size, b"x"))
    assert "data folder: " in await faults(folder)


async def test_a_running_cluster_is_healthy(deployment, faults):
    assert not await faults(deployment)


async def test_each_unreachable_part_of_a_cluster_is_named(unstarted, faults):
    closed = free_ports()[0]
    found = await faults(unstarted, kafka=f"127.0.0.1:{closed}", weaviate=f"http://127.0.0.1:{closed}")
    assert "check EBBING_KAFKA" in found and "check EBBING_WEAVIATE" in found
    found = await faults(unstarted, weaviate_grpc_port=closed)
    assert (
        "EBBING_WEAVIATE_GRPC_PORT" in found and "topics: missing" in found and "none runs extract" in found
    )
    assert "EBBING_WEAVIATE_API_KEY" in await faults(unstarted, weaviate_api_key="wrong")


async def test_a_read_only_shard_in_the_cluster_is_named(unstarted, faults, cluster):
    unstarted.worker("consolidate")
    async with httpx.AsyncClient() as http:
        http.headers["Authorization"] = f"Bearer {cluster.weaviate.api_key}"
        shards = f"{cluster.weaviate.url}/v1/schema/{unstarted.settings.collection}_p0_g1/shards"
        (shard,) = (await http.get(shards)).json()
        (await http.put(f"{shards}/{shard['name']}", json={"status": "READONLY"})).raise_for_status()
    assert f"shard {shard['name']} is read-only" in await faults(unstarted)


async def test_cluster_topics_made_by_hand_are_named_with_their_mend(unstarted, faults, caplog):
    settings = unstarted.settings
    await by_hand(unstarted, "turns", {"retention.ms": "-1"})
    await by_hand(unstarted, "replies.billing", {})
    await by_hand(unstarted, "not-ours", {})
    await once_reachable(create_topics, settings.connection, settings.topics)
    found = await faults(unstarted)
    assert f"--entity-name {unstarted.topic('turns')} --add-config 'retention.ms=604800000'" in found
    assert (
        f"{unstarted.topic('replies.billing')} --add-config 'message.timestamp.type=LogAppendTime'" in found
    )
    assert "not-ours" not in found and unstarted.topic("changes") not in found
    with caplog.at_level(logging.WARNING, "ebbing"):
        await check_topics(settings.connection, settings.topics)
    assert "replies.billing has segment.ms" in caplog.text


async def test_a_cluster_worker_refuses_changes_that_are_not_compacted(unstarted, ebbing):
    await by_hand(unstarted, "changes", {})
    status, output = await ebbing(unstarted, "worker")
    assert status == 1 and "--add-config 'cleanup.policy=compact'" in output


async def test_a_cluster_whose_changes_topic_was_given_more_partitions_is_at_fault(unstarted, faults, clock):
    connection, topics = unstarted.settings.connection, unstarted.settings.topics
    await once_reachable(create_topics, connection, topics)
    async with Sender(connection) as sender:
        for user_id in "abcdef":
            event = PendingDecision(Ledger(user_id=user_id), clock(), "/test").emit(
                "turn.applied", user_id, ""
            )
            await sender.send([Outgoing(topics["changes"], user_id, encode(event))])
    assert not await was_repartitioned(connection, topics)
    async with administering(connection) as admin:
        await admin.create_partitions({topics["changes"]: NewPartitions(5)})
    await eventually(lambda: was_repartitioned(connection, topics))
    assert "changes was given more partitions" in await faults(unstarted)
