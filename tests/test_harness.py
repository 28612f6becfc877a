import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from tenacity import Retrying, stop_after_delay, wait_fixed

from harness.installs import cached

pytest_plugins = ["pytester"]
TESTS = Path(__file__).parent


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_concurrent_first_runs_install_once(cache):
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "program").touch()

    with ThreadPoolExecutor() as threads:
        assert all(threads.map(lambda _: (cached("server", build) / "program").exists(), range(3)))
    assert len(builds) == 1


def test_an_interrupted_install_is_redone_from_nothing(cache):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("server", interrupted)
    folder = cached("server", lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]


async def test_kafka_keeps_what_each_kind_of_login_sent_through_a_kill(launcher, tmp_path):
    with launcher.KafkaServer(tmp_path, {"auto.create.topics.enable": "true"}, sasl=True) as kafka:
        mechanisms = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
        for protocol, address in {
            "SASL_PLAINTEXT": kafka.sasl_address,
            "SASL_SSL": kafka.sasl_ssl_address,
        }.items():
            for mechanism in mechanisms:
                async with AIOKafkaProducer(
                    bootstrap_servers=address,
                    security_protocol=protocol,
                    sasl_mechanism=mechanism,
                    sasl_plain_username=kafka.user,
                    sasl_plain_password=kafka.password,
                    ssl_context=ssl.create_default_context(cafile=kafka.ca_file),
                ) as producer:
                    await producer.send_and_wait("logins", mechanism.encode())
        kafka.kill()
        kafka.start()
        async with AIOKafkaConsumer(
            "logins", bootstrap_servers=kafka.address, auto_offset_reset="earliest"
        ) as reader:
            assert [(await reader.getone()).value.decode() for _ in range(6)] == mechanisms * 2
        kafka.kill()


def test_weaviate_needs_its_key_and_keeps_its_data_through_a_kill(launcher, tmp_path):
    with launcher.WeaviateServer(tmp_path) as weaviate:
        schema, key = f"{weaviate.url}/v1/schema", {"Authorization": f"Bearer {weaviate.api_key}"}
        assert httpx.get(schema).status_code == 401
        httpx.post(schema, json={"class": "Kept"}, headers=key).raise_for_status()
        weaviate.kill()
        weaviate.start()
        assert httpx.get(f"{schema}/Kept", headers=key).json()["class"] == "Kept"
        weaviate.kill()


def test_a_server_that_cannot_start_says_why(launcher, tmp_path):
    with pytest.raises(launcher.HarnessError, match=r"num\.partitions"):
        launcher.KafkaServer(tmp_path, {"num.partitions": "many"}).start()


def test_a_server_dies_with_a_parent_that_is_killed(launcher, tmp_path):
    script = (
        "import harness, os\n"
        "with harness.WeaviateServer('.') as server:\n"
        "    print(server.grpc_port, flush=True)\n"
        "    os.kill(os.getpid(), 9)"
    )
    env = {**os.environ, "PYTHONPATH": str(TESTS.parent / "tools")}
    parent = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, stdout=subprocess.PIPE)
    assert parent.returncode == -signal.SIGKILL
    for attempt in Retrying(stop=stop_after_delay(5), wait=wait_fixed(0.1), reraise=True):
        with attempt, socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", int(parent.stdout)))


@pytest.mark.parametrize(("ci", "outcomes"), [("", {"skipped": 2}), ("true", {"errors": 1, "failed": 1})])
def test_a_skip_fails_in_ci_and_no_key_reaches_a_test(pytester, monkeypatch, ci, outcomes):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("OPENAI_API_KEY", "a developer's key")
    shutil.copy(TESTS / "conftest.py", pytester.path)
    pytester.makepyfile(
        test_module="import pytest; pytest.importorskip('not_installed')",
        test_functions="""
            import os, pytest
            def test_skipped(): pytest.skip("no server")
            def test_key(): assert "OPENAI_API_KEY" not in os.environ
        """,
    )
    result = pytester.runpytest("--continue-on-collection-errors", "-p", "no:asyncio", "-p", "no:timeout")
    result.assert_outcomes(passed=1, **outcomes)
