"""Run a throwaway Kafka and Weaviate until interrupted, or for as long as one command takes."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from . import HarnessError, cluster


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m harness", description=__doc__)
    parser.add_argument("--env-file", type=Path, help="holds the exports while the servers are up")
    parser.add_argument("command", nargs="*", help="after --, a command to run against the servers")
    arguments = parser.parse_args()
    if arguments.command and not shutil.which(arguments.command[0]):
        parser.error(f"command not found: {arguments.command[0]}")
    return arguments


def _run(command: list[str], env: dict[str, str]) -> int:
    with subprocess.Popen(command, env={**os.environ, **env}) as process:
        try:
            status = process.wait()
        finally:
            process.terminate()
    return status if status >= 0 else 128 - status


def main() -> int:
    arguments = _arguments()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with ExitStack() as stack:
        env = stack.enter_context(cluster()).env
        exports = "".join(f"export {name}={value}\n" for name, value in env.items())
        if arguments.env_file:
            arguments.env_file.touch(mode=0o600)
            stack.callback(arguments.env_file.unlink, missing_ok=True)
            arguments.env_file.write_text(exports)
        if arguments.command:
            return _run(arguments.command, env)
        print(exports, end="", flush=True)
        print("Kafka and Weaviate are up. Ctrl-C stops them and deletes their data.", file=sys.stderr)
        while True:
            signal.pause()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (HarnessError, OSError) as error:
        sys.exit(f"harness: {error}")
