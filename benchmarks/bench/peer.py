"""Runs mem0, which is installed in an environment of its own."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from harness import installs

from .children import SEARCH_PATH
from .common import Options, check

VERSION = "2.2.1"
STORES = {"qdrant": "Qdrant", "faiss": "FAISS"}
METHOD = (
    f"mem0 {VERSION} runs in its own process with telemetry off and Ebbing's own embedder, and without its"
    " optional spaCy and fastembed, which would cost it time and improve its ranking."
)
_REQUIREMENTS = (
    f"mem0ai=={VERSION}",
    "qdrant-client==1.21.0",
    "faiss-cpu==1.16.1",
    "weaviate-client==4.25.1",
)


def _python() -> Path:
    def build(folder: Path) -> None:
        installs.run(sys.executable, "-m", "venv", folder, cwd=folder)
        installs.run(folder / "bin/python", "-m", "pip", "install", "--quiet", *_REQUIREMENTS, cwd=folder)

    return installs.cached(f"mem0-{VERSION}-{sys.implementation.cache_tag}", build) / "bin/python"


def mem0(options: Options, job: str, **arguments: Any) -> Any:
    """The result of the function called `job` in `peer_jobs`."""
    folder = options.scratch()
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENROUTER_")}
    done = subprocess.run(
        [_python(), "-m", f"{__package__}.peer_jobs", sysconfig.get_path("purelib"), job],
        input=json.dumps(arguments),
        cwd=folder,
        env=env | {"PYTHONPATH": SEARCH_PATH, "MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder)},
        capture_output=True,
        text=True,
        check=False,
    )
    check(not done.returncode, f"mem0 failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])
