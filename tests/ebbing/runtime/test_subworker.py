"""A worker that writes answers queries from a second process, and the two live and die together."""

import multiprocessing
import os
import signal

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from ebbing.runtime.cluster import subworker
from ebbing.runtime.health import Health
from ebbing.schemas import EbbingError
from harness.deployments import Deployment
from harness.idler import report_then_wait
from harness.waiting import eventually


@pytest.fixture
def worker(cluster, tmp_path):
    with Deployment(tmp_path, cluster.env, partitions=1) as deployment:
        yield deployment.worker("extract", "recall")


async def ended(process):
    async def gone():
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return await eventually(gone)


async def test_ctrl_c_on_a_cluster_worker_drains_both_processes_quietly(worker):
    _, recall = worker.family
    os.killpg(worker.process.pid, signal.SIGINT)
    assert worker.process.wait(25) == 0 and await ended(recall)
    assert len(worker.output.read_text().splitlines()) == 2


@pytest.mark.parametrize("victim", [0, 1], ids=["worker", "recall"])
async def test_killing_either_process_of_a_cluster_worker_ends_the_other(worker, victim):
    family = worker.family
    family[victim].kill()
    assert await ended(family[1 - victim])
    if victim:
        assert worker.process.wait() == 1 and "recall has ended" in worker.output.read_text()


async def test_a_stalled_second_process_is_not_ready_keeps_its_counts_and_is_killed_at_the_stop(monkeypatch):
    monkeypatch.setattr(subworker, "_ANSWER_SECONDS", 0.3)
    monkeypatch.setattr(subworker, "_STOP_SECONDS", 0.3)
    monkeypatch.setattr(subworker, "_START_METHOD", "spawn")  # as off Linux; this process has threads
    others = multiprocessing.active_children()
    child = subworker.Subworker(["recall"], report_then_wait)
    (process,) = (psutil.Process(p.pid) for p in multiprocessing.active_children() if p not in others)
    assert await child.health() == Health(parts={"recall": False})
    with pytest.raises(EbbingError, match="did not stop in order"):
        async with child.running():
            await child.ready.wait()
            process.suspend()
            assert await child.health() == Health(parts={"recall": False}, metrics="retries_total 3\n")
    assert await ended(process) and (await child.health()).parts == {"recall": False}


def test_amounts_add_up_over_processes_and_moments_do_not():
    def report(part, waits, start):
        metrics = f"""# TYPE retries_total counter
retries_total {waits}
# TYPE process_start_time_seconds gauge
process_start_time_seconds {start}
# TYPE lag gauge
lag{{topic="{part}"}} 4
"""
        return Health(parts={part: True}, metrics=metrics)

    both = report("a", 2, 100) + report("b", 3, 101)
    samples = [s for family in text_string_to_metric_families(both.metrics) for s in family.samples]
    assert both.parts == {"a": True, "b": True}
    assert [(s.name, *s.labels.values(), s.value) for s in samples] == [
        ("retries_total", 5),
        ("process_start_time_seconds", 100),
        ("lag", "a", 4),
        ("lag", "b", 4),
    ]
