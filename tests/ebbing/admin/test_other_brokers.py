"""Brokers that refuse or lack a topic setting. What Apache Kafka cannot be made to do is done at the admin client."""

from dataclasses import replace

import pytest
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import IncompatibleBrokerVersion, TransactionalIdAuthorizationFailed

from ebbing.agents import once_reachable
from ebbing.schemas import Misconfigured
from ebbing.streams import Topics, check_topics, create_topics, topic_configs, topic_drift, topic_names
from ebbing.streams.kafka.connection import reaching_kafka


@pytest.fixture
def connection(unstarted):
    return unstarted.settings.connection


@pytest.fixture
def topics(unstarted):
    return unstarted.settings.topics


@pytest.fixture
def refusing(monkeypatch):
    """Spoils the values of some settings on their way, so that the real broker refuses them."""

    def refuse(refused, *, in_dry_runs=True):
        async def create(admin, new, validate_only=False):
            def spoilt(topic):
                config = {key: "?" if refused(key) else value for key, value in topic.topic_configs.items()}
                return NewTopic(topic.name, topic.num_partitions, 1, topic_configs=config)

            sent = [spoilt(topic) for topic in new] if in_dry_runs or not validate_only else new
            return await real(admin, sent, validate_only=validate_only)

        real = AIOKafkaAdminClient.create_topics
        monkeypatch.setattr(AIOKafkaAdminClient, "create_topics", create)

    return refuse


async def test_a_cluster_topic_is_created_without_what_is_refused(connection, topics, caplog):
    class Demanding(Topics):
        def specs(self):
            specs, extra = super().specs(), {"no.such.setting": "1", "segment.ms": "0"}
            changes = specs[self["changes"]]
            return specs | {self["changes"]: replace(changes, config=changes.config | extra)}

    await once_reachable(create_topics, connection, Demanding(**vars(topics)))
    assert f"created {topics['changes']} without segment.ms=0, no.such.setting=1, which" in caplog.text
    found, _ = await topic_drift(connection, topics)
    assert [(item.topic, item.setting) for item in found] == [(topics["changes"], "segment.ms")]


@pytest.mark.parametrize("in_dry_runs", [True, False])
async def test_a_serverless_cluster_starts_with_warnings(connection, topics, refusing, caplog, in_dry_runs):
    refusing(lambda key: key.startswith(("segment", "min.", "max.compaction")), in_dry_runs=in_dry_runs)
    await once_reachable(create_topics, connection, topics)
    await check_topics(connection, topics)
    assert f"{topics['changes']} has max.compaction.lag.ms=" in caplog.text
    config = (await topic_configs(connection, [topics["changes"]]))[topics["changes"]]
    assert config["cleanup.policy"] == "compact"
    assert (config["message.timestamp.type"] == "LogAppendTime") == in_dry_runs


async def test_a_cluster_that_takes_no_setting_gets_no_uncompacted_changes(connection, topics, refusing):
    refusing(lambda key: True)
    with pytest.raises(Misconfigured, match=r"must have cleanup\.policy=compact"):
        await once_reachable(create_topics, connection, topics)
    names = await topic_names(connection)
    assert topics["turns"] in names and topics["changes"] not in names


async def test_a_setting_that_a_cluster_lacks_is_told_once(connection, topics, monkeypatch, caplog):
    async def describe(admin, resources):
        responses = await real(admin, resources)
        for *_, entries in responses[0].resources:
            entries[:] = [entry for entry in entries if entry[0] != "file.delete.delay.ms"]
        return responses

    real = AIOKafkaAdminClient.describe_configs
    monkeypatch.setattr(AIOKafkaAdminClient, "describe_configs", describe)
    await once_reachable(create_topics, connection, topics)
    await check_topics(connection, topics)
    assert caplog.text.count("describes no file.delete.delay.ms") == 1


async def test_a_cluster_that_describes_no_settings_is_no_outage(connection, topics, monkeypatch, caplog):
    async def describe(admin, resources):
        raise IncompatibleBrokerVersion

    monkeypatch.setattr(AIOKafkaAdminClient, "describe_configs", describe)
    await once_reachable(create_topics, connection, topics)
    await check_topics(connection, topics)
    assert "cannot check the settings of" in caplog.text


async def test_a_refused_transactional_id_is_no_outage():
    with pytest.raises(Misconfigured, match="TransactionalIdAuthorizationFailed"):
        async with reaching_kafka():
            raise TransactionalIdAuthorizationFailed
