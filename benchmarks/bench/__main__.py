"""Run benchmarks, print their tables as Markdown and save them as JSON."""

import argparse
import json
import logging
import os
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from .common import RESULTS, Options, Table


def _names() -> list[str]:
    # Read, not imported, so that a benchmark pays for no other's dependencies.
    return sorted(p.stem for p in Path(__file__).parent.glob("*.py") if "\ndef run(options" in p.read_text())


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(_names())}")
    parser.add_argument("--quick", action="store_true", help="small sizes, whose figures mean little")
    parser.add_argument("--locomo", type=Path, metavar="FILE", help="conversations in LoCoMo's format")
    parser.add_argument(
        "--baseline", type=Path, metavar="FILE", help="for `live`: another release's `ebbing`"
    )
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="leave mem0 out")
    parser.add_argument(
        "--price",
        type=float,
        nargs=2,
        default=Options.price,
        metavar=("PROMPT", "REPLY"),
        help="dollars per million tokens (default: %(default)s)",
    )
    parser.add_argument("--out", type=Path, default=RESULTS, help="for the JSON (default: %(default)s)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(_names()):
        parser.error(f"no benchmark called {', '.join(sorted(unknown))}; there are {', '.join(_names())}")
    if arguments.locomo and not arguments.locomo.is_file():
        parser.error(f"no such file: {arguments.locomo}")
    return arguments


def _measure(name: str, options: Options, out: Path) -> None:
    run: Callable[[Options], list[Table]] = import_module(f".{name}", __package__).run
    started = time.monotonic()
    tables = run(options)
    seconds = round(time.monotonic() - started)
    print(*(table.markdown() for table in tables), f"({name} took {seconds} s)\n", sep="\n\n", flush=True)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    saved = {"quick": options.quick, "seconds": seconds, "machine": machine, "tables": [*map(asdict, tables)]}
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{name}.json").write_text(json.dumps(saved, indent=1, default=float) + "\n")


def main() -> None:
    arguments = _arguments()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    failed = []
    with (
        TemporaryDirectory(prefix="ebbing-bench-") as scratch,
        Options(
            arguments.quick,
            arguments.locomo,
            Path(scratch),
            arguments.peer,
            tuple(arguments.price),
            arguments.baseline,
        ) as options,
    ):
        for name in arguments.names or _names():
            try:
                _measure(name, options, arguments.out)
            except Exception:
                logging.getLogger("bench").exception("%s failed", name)
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
