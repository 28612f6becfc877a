import pytest

from harness.deployments import Deployment


@pytest.fixture(scope="session")
def deployment(cluster, tmp_path_factory):
    """With as many reply partitions as a real one."""
    with Deployment(tmp_path_factory.mktemp("interop"), cluster.env, reply_partitions=24) as own:
        own.worker()
        yield own
