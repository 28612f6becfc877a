import asyncio
import logging

import pytest
from typer.testing import CliRunner

from ebbing.cli import app
from harness.deployments import Deployment, as_environment
from harness.scripted_llm import ScriptedLLM


@pytest.fixture
def llm():
    with ScriptedLLM() as scripted:
        yield scripted


@pytest.fixture
def ebbing():
    """Runs a command in this process, on a thread of its own, and returns its exit status and output."""

    async def run(deployment, *arguments, **settings):
        env = deployment.env | as_environment(settings)
        result = await asyncio.to_thread(CliRunner().invoke, app, arguments, env=env, catch_exceptions=False)
        return result.exit_code, result.output

    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    yield run
    root.handlers[:], root.level = handlers, level  # `ebbing worker` sets up logging


@pytest.fixture
def folder(tmp_path, llm):
    """An embedded deployment with the scripted LLM."""
    with Deployment(tmp_path, **llm.env) as own:
        yield own


@pytest.fixture
def unstarted(cluster, tmp_path):
    """A cluster deployment with no topic, collection or worker yet."""
    with Deployment(tmp_path, cluster.env, partitions=2, reply_partitions=1) as own:
        yield own
