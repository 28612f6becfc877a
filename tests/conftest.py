import os

import pytest

import harness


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
