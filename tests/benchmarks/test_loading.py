"""The benchmarks are too slow to run here, so this catches a rename that would break them."""

import pkgutil
from importlib import import_module

import pytest

import bench

NEED_OTHER_PACKAGES = {"peer_jobs", "plot"}
NAMES = sorted({module.name for module in pkgutil.iter_modules(bench.__path__)} - NEED_OTHER_PACKAGES)


@pytest.mark.parametrize("name", NAMES)
def test_every_benchmark_loads(name):
    assert import_module(f"bench.{name}").__doc__
