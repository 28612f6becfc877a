"""Fetches the servers, once, into the user's cache folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

KAFKA_VERSION = "4.3.1"
WEAVIATE_VERSION = "1.35.2"

# Without an SLF4J binding the broker logs nothing.
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ebbing</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class HarnessError(RuntimeError):
    """A server could not be installed or started."""


def why_no_launcher() -> str | None:
    missing = [program for program in ("java", "mvn", "go") if not shutil.which(program)]
    if not missing:
        return None
    return f"running the servers as processes needs Java 17+, Maven and Go (not found: {', '.join(missing)})"


def run(*command: str | Path, cwd: Path, env: dict[str, str] | None = None) -> None:
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=False
    )
    if done.returncode:
        output = (done.stdout + done.stderr)[-3000:]
        raise HarnessError(f"{command[0]} exited with status {done.returncode}:\n{output}")


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The folder appears by a rename, so one that exists is complete."""
    home = platformdirs.user_cache_path("ebbing", ensure_exists=True)
    target, partial = home / name, home / f"{name}.partial"
    with FileLock(home / f"{name}.lock"):
        if not target.exists():
            print(f"Installing {name} in {home}. This happens once and can take minutes.", file=sys.stderr)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(target)
    return target


def kafka_classpath() -> Path:
    def build(folder: Path) -> None:
        (folder / "pom.xml").write_text(_POM)
        run("mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=libs", cwd=folder)

    return cached(f"kafka-{KAFKA_VERSION}", build) / "libs" / "*"


def weaviate_program() -> Path:
    def build(folder: Path) -> None:
        package = f"github.com/weaviate/weaviate/cmd/weaviate-server@v{WEAVIATE_VERSION}"
        run("go", "install", package, cwd=folder, env={"CGO_ENABLED": "0", "GOBIN": str(folder)})

    return cached(f"weaviate-{WEAVIATE_VERSION}", build) / "weaviate-server"
