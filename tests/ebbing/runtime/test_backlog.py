"""One user's backlog in the embedded runtime. tests/streams/test_backlogs.py has the cluster."""

from prometheus_client import REGISTRY

from ebbing import Embedded
from harness.deployments import Deployment
from harness.scripted_llm import ScriptedLLM


def gauge(name):
    return REGISTRY.get_sample_value(f"ebbing_{name}", {"topic": "turns"})


async def test_another_users_turn_does_not_wait_behind_it_and_its_age_is_measured(tmp_path, clock):
    with ScriptedLLM(latency=0.5) as llm, Deployment(tmp_path, **llm.env) as deployment:
        async with Embedded(deployment.settings, clock=clock) as client:
            await client.add(["ok, thanks!"] * 40_000, user_id="bot")
            clock.advance(minutes=5)
            await client.add("I am allergic to kiwi.", user_id="ann", wait=True, timeout=15)
            assert gauge("lag_records") > 35_000 and gauge("oldest_waiting_seconds") == 300
