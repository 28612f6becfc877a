"""`make chaos`. The exit status is 1 if a promise was broken."""

import argparse
import logging
import sys
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

from .run import Plan, run_chaos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in fields(Plan):
        kind = {"action": "store_true"} if option.type is bool else {"type": option.type}
        parser.add_argument(f"--{option.name.replace('_', '-')}", default=option.default, **kind)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the logs and the data")
    options = vars(parser.parse_args())
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with TemporaryDirectory(prefix="ebbing-chaos-") as scratch:
        folder = options.pop("keep") or Path(scratch)
        folder.mkdir(exist_ok=True)
        report = run_chaos(Plan(**options), folder, lambda line: print(line, flush=True))
    for title, counts in vars(report).items():
        print(
            f"\n{title.replace('_', ' ')}",
            *(f"{count:>8}  {name}" for name, count in counts.items()),
            sep="\n",
        )
    sys.exit(any(report.broken.values()))


main()
