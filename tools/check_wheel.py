"""Build the wheel from the Docker image's files, check what it holds, then install and run it outside the checkout."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from docker.utils import exclude_paths

ROOT = Path(__file__).resolve().parent.parent
IMPORT_EVERYTHING = """
import importlib, pkgutil, ebbing
for name in ["ebbing", *(found.name for found in pkgutil.walk_packages(ebbing.__path__, "ebbing."))]:
    if not name.endswith("__main__"):
        module = importlib.import_module(name)
        for export in getattr(module, "__all__", ()):
            getattr(module, export)
"""


def expected_files() -> set[str]:
    """Every source file that git does not ignore, where it is mounted, but for the mounts' stubs."""
    mounts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    places = {folder: package.replace(".", "/") for package, folder in mounts.items()}
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *places]
    paths = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    files = [path for path in paths if (ROOT / path).is_file()]
    sources = [(f, path.removeprefix(f"{f}/")) for f in places for path in files if path.startswith(f"{f}/")]
    stubs = {f"{place}.pyi" for place in places.values()}
    return {f"{places[folder]}/{rest}" for folder, rest in sources} - stubs


def check_contents(wheel: Path) -> None:
    with ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = expected_files()
    faults = [f"the wheel lacks {name}" for name in sorted(expected - held)]
    faults += [f"the wheel must not hold {name}" for name in sorted(held - expected)]
    faults += [f"{name} is outside ebbing/" for name in sorted(held) if not name.startswith("ebbing/")]
    if faults:
        sys.exit("\n".join(faults))


def run(folder: Path, *command: str | Path) -> None:
    print("+", shlex.join(map(str, command)), flush=True)
    local = ("OPENAI_", "EBBING_", "PYTHONPATH")
    env = {name: value for name, value in os.environ.items() if not name.startswith(local)}
    if status := subprocess.run(command, cwd=folder, env=env, check=False).returncode:
        sys.exit(status)


def docker_context(folder: Path) -> Path:
    """A copy of what .dockerignore lets through, as Docker's own client reads it."""
    patterns = [
        line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")
    ]
    for name in exclude_paths(str(ROOT), patterns):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def main(folder: Path) -> None:
    source = docker_context(folder / "source")
    run(folder, sys.executable, "-m", "build", "--quiet", "--outdir", folder, source)
    (wheel,) = folder.glob("*.whl")
    check_contents(wheel)
    programs = folder / "venv" / "bin"
    run(folder, sys.executable, "-m", "venv", programs.parent)
    run(
        folder,
        programs / "pip",
        "install",
        "--quiet",
        "--no-compile",
        "-c",
        source / "constraints.txt",
        wheel,
    )
    run(folder, programs / "python", "-c", IMPORT_EVERYTHING)
    run(folder, programs / "ebbing", "--help")
    run(folder, programs / "ebbing", "demo")


if __name__ == "__main__":
    with TemporaryDirectory(prefix="ebbing-wheel-") as scratch:
        main(Path(scratch))
