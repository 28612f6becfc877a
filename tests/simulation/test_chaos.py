"""Short chaos runs. `make chaos` is the long one."""

from dataclasses import replace

import pytest

from chaos import Plan, run_chaos

pytestmark = pytest.mark.timeout(600)
SHORT = Plan(turns=800, users=40, workers=2, faults=6, patience=180)


def test_the_cluster_keeps_its_promises_through_kills_a_freeze_a_late_write_and_a_restore(launcher, tmp_path):
    report = run_chaos(SHORT, tmp_path)
    assert not any(report.broken.values()), report
    assert report.seen["memories"] > 400 and report.seen["workers that exited by themselves"] == 0


def test_the_embedded_runtime_keeps_its_promises_through_kills(tmp_path):
    report = run_chaos(replace(SHORT, embedded=True, faults=3), tmp_path)
    assert not any(report.broken.values()), report
    assert report.seen["memories"] > 400
