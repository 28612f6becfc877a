"""A sender outlives a batch that failed."""

from uuid import uuid4

import pytest
from aiokafka.admin import NewTopic

from bench.echo import admin_of
from ebbing.agents import patiently
from ebbing.schemas import Invalid
from ebbing.streams import Outgoing, Sender
from harness.deployments import Deployment


@pytest.mark.timeout(60)
async def test_a_cluster_partition_takes_records_again_after_a_batch_has_failed(cluster, tmp_path):
    connection, topic = Deployment(tmp_path, cluster.env).settings.connection, uuid4().hex
    async with admin_of(",".join(connection.servers)) as admin:
        await admin.create_topics([NewTopic(topic, 1, 1, topic_configs={"max.message.bytes": "1000"})])
    async with Sender(connection) as sender:
        for offset in range(3):
            (origin,) = await patiently(sender.send, [Outgoing(topic, "k", b"small")])
            assert origin.offset == offset
            with pytest.raises(Invalid):
                await sender.send([Outgoing(topic, "k", b"large" * 1_000)])
        assert sender.fault is None
