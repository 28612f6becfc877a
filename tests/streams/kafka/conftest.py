from contextlib import closing

import pytest

from harness.deployments import Deployment

from .plain import Plain


@pytest.fixture(scope="package")
def broker(launcher, tmp_path_factory):
    """It creates any topic that a client names, as Kafka does by default, and enforces the ACLs that it is given."""
    properties = {
        "auto.create.topics.enable": "true",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "transaction.state.log.num.partitions": 1,
    }
    server = launcher.KafkaServer(tmp_path_factory.mktemp("broker"), properties)
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture(scope="package")
def deployment(cluster, broker, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("plain"), cluster.env | {"EBBING_KAFKA": broker.address}) as own:
        kafka = Plain(broker.address, own.topic(""))
        own.worker(turn_topics=f"{kafka.create('web-chat', 2)},{kafka.create('voice-chat', 5)}")
        yield own


@pytest.fixture(scope="package")
def kafka(deployment):
    with closing(Plain(deployment.env["EBBING_KAFKA"], deployment.topic(""))) as client:
        yield client
