"""Run import-linter on the folders as the wheel mounts them, since it cannot follow an editable install."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

PROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"

if __name__ == "__main__":
    with TemporaryDirectory(prefix="ebbing-imports-") as scratch:
        for package, folder in tomllib.loads(PROJECT.read_text())["tool"]["setuptools"][
            "package-dir"
        ].items():
            shutil.copytree(PROJECT.parent / folder, Path(scratch, *package.split(".")))
        linter = Path(sys.executable).with_name("lint-imports")
        sys.exit(subprocess.call([linter, "--no-cache", "--no-logo", "--config", PROJECT], cwd=scratch))
