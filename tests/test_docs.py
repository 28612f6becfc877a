"""The README's examples run as they are written, and the manual's links lead somewhere."""

import asyncio
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from harness.deployments import EBBING, Deployment
from harness.waiting import eventually

ROOT = Path(__file__).parent.parent


def blocks(heading):
    section = (ROOT / "README.md").read_text().split(f"\n## {heading}\n")[1]
    section = re.split(r"\n## (?!Memory:)", section)[0]
    return re.findall(r"```\w*\n(.*?)```", section, re.DOTALL)


def environment(deployment):
    return os.environ | deployment.env | {"PATH": f"{EBBING.parent}{os.pathsep}{os.environ['PATH']}"}


def output(command, deployment, folder):
    options = {"env": environment(deployment), "cwd": folder, "text": True}
    return subprocess.check_output(["sh", "-ec", command], **options)


def test_the_python_and_http_examples(tmp_path):
    program, printed = blocks("In Python")
    (calls,) = blocks("Over HTTP")
    with Deployment(tmp_path) as folder:
        today = re.sub(r"\d{4}-\d\d-\d\d", str(datetime.now(UTC).date()), printed)
        assert output(shlex.join([sys.executable, "-c", program]), folder, tmp_path) == today
        answers = output(calls.replace("http://127.0.0.1:8000", folder.server().url), folder, tmp_path)
    assert "I just moved to Porto." in answers and "Lisbon" not in answers


async def test_the_kafka_examples_on_a_cluster(deployment, user, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    publish, ask, audit = blocks("On Kafka")[0].replace("alice", user).splitlines()
    await asyncio.to_thread(output, publish, deployment, tmp_path)
    await eventually(
        lambda: asyncio.to_thread(output, ask, deployment, tmp_path), lambda said: "I keep bees." in said
    )

    async def audited():
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(tmp_path / "audit.db")) as copy:
            return copy.execute("SELECT memory ->> 'fact' FROM memories WHERE user_id = ?", [user]).fetchall()

    auditor = await asyncio.create_subprocess_shell(
        f"exec {audit}", env=environment(deployment), cwd=tmp_path
    )
    try:
        assert await eventually(audited) == [("I keep bees.",)]
    finally:
        auditor.kill()
        await auditor.wait()


def test_every_link_leads_to_a_file():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
