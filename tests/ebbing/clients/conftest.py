import pytest

import ebbing
from harness.deployments import Deployment


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The URL of an embedded `ebbing serve` that these tests share: use a `user` of your own."""
    with Deployment(tmp_path_factory.mktemp("served")) as own:
        yield own.server().url


@pytest.fixture(params=["embedded", "http", "cluster"])
def settings(request, tmp_path):
    """Settings for each transport."""
    if request.param == "cluster":
        return request.getfixturevalue("deployment").settings
    if request.param == "http":
        return ebbing.Settings.load(url=request.getfixturevalue("served"))
    return ebbing.Settings.load(data=tmp_path / "data")


@pytest.fixture
def memory(settings):
    with ebbing.connect_blocking(settings) as client:
        yield client
