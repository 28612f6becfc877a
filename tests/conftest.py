import os
import signal
from uuid import uuid4

import pytest

import harness
from ebbing import Embedded, Settings
from ebbing.models import Pacer
from harness.deployments import Deployment
from harness.waiting import ManualClock

# A run started in the background ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _clear_settings(patch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "EBBING_"))]:
        patch.delenv(name)


@pytest.fixture(scope="session", autouse=True)
def _no_settings_in_shared_fixtures():
    with pytest.MonkeyPatch.context() as patch:
        _clear_settings(patch)
        yield


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    """A developer's key or cluster is never used, and one test's settings never reach the next."""
    _clear_settings(monkeypatch)
    monkeypatch.setattr(Pacer, "slice_seconds", Pacer.slice_seconds)  # `ebbing worker` changes it


@pytest.fixture(scope="session")
def cluster():
    """Kafka and Weaviate, shared by every test: use topics and collections of your own."""
    if reason := harness.why_no_cluster():
        pytest.skip(reason)
    with harness.cluster() as running:
        yield running


@pytest.fixture(scope="session")
def launcher():
    """For tests that kill or reconfigure a server: `with launcher.KafkaServer(tmp_path) as kafka`."""
    if reason := harness.why_no_launcher():
        pytest.skip(reason)
    # Installed here, so that a first build does not count against a test's timeout.
    harness.installs.kafka_classpath()
    harness.installs.weaviate_program()
    return harness


@pytest.fixture(scope="session")
def deployment(cluster, tmp_path_factory):
    """One worker with every role and the local extractor, shared by every test: use a `user` of your own."""
    with Deployment(tmp_path_factory.mktemp("deployment"), cluster.env, sweep_seconds=1) as shared:
        shared.worker()
        yield shared


@pytest.fixture
def user():
    return f"user-{uuid4().hex[:12]}"


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def embedded(tmp_path, clock):
    """The embedded runtime on a clock that stands still until it is advanced."""
    async with Embedded(Settings.load(data=tmp_path / "data"), clock=clock) as running:
        yield running


@pytest.fixture(params=["embedded", "cluster"])
def runtime(request, tmp_path):
    """A `Deployment` of each kind, on the wall clock."""
    if request.param == "cluster":
        yield request.getfixturevalue("deployment")
    else:
        with Deployment(tmp_path, sweep_seconds=1) as own:
            yield own


@pytest.fixture
async def client(runtime):
    async with runtime.client() as connected:
        yield connected


def _fail_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped under CI=true. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))
