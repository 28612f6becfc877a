import os
import subprocess

import pytest

from harness.deployments import EBBING


@pytest.mark.parametrize("mode", ["embedded", "cluster"])
def test_the_demo_shows_every_stage(mode, request):
    env = request.getfixturevalue("cluster").env if mode == "cluster" else {}
    ran = subprocess.run([EBBING, "demo"], env=os.environ | env, capture_output=True, text=True, check=True)
    assert ("on Kafka" in ran.stdout) == (mode == "cluster")
    for verb in ("added", "confirmed", "superseded", "evicted", "reinforced", "forgotten"):
        assert f"→ {verb}" in ran.stdout
    assert "] I just moved to Edinburgh." in ran.stdout
    assert "] My wifi password" not in ran.stdout
    assert ran.stderr == ""
