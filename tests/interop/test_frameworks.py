"""The examples, run as their readers would. `make interop` installs Spring and NestJS first."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMANDS = {
    "spring": lambda user: ["mvn", "-B", "-q", "exec:java", f"-Dexec.args={user}"],
    "nestjs": lambda user: ["node", "agent.js", user],
    "faststream": lambda user: [sys.executable, "agent.py", user],
}


def run(command, folder, deployment, **env):
    env = os.environ | deployment.env | env
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("framework", COMMANDS)
async def test_the_example_stores_a_fact_and_gets_it_back_as_context(framework, deployment, user):
    output = run(COMMANDS[framework](user), EXAMPLES / framework, deployment, REPLICA="1")

    assert "stored\n## Memory: related to this message\n- [said " in output
    assert "] Plays the cello on Sundays\n" in output
    async with deployment.client() as client:
        assert [memory.fact for memory in await client.export(user)] == ["Plays the cello on Sundays"]


def test_twenty_nestjs_replicas_in_one_group_each_get_their_own_answers(deployment, user):
    script = (Path(__file__).parent / "replicas.js").read_text()
    command = ["node", "--input-type=module", "--eval", script]

    answers = json.loads(run(command, EXAMPLES / "nestjs", deployment, USER_PREFIX=user))

    assert [answer["user"] for answer in answers] == [f"{user}-{number}" for number in range(20)]
    assert len({answer["partition"] for answer in answers}) == 20
