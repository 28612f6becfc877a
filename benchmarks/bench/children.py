"""Helper programs, each in a process of its own so that it takes no time from the one being measured."""

import os
import sys
from pathlib import Path

import harness
from harness.servers import Server

SEARCH_PATH = os.pathsep.join(str(Path(file).resolve().parents[1]) for file in (harness.__file__, __file__))


class Child(Server):
    """Runs a module of this package, which prints "ready" when it is."""

    def __init__(self, folder: Path, module: str, *arguments: object) -> None:
        self.name, self._arguments = module, [*map(str, arguments)]
        super().__init__(folder)

    def _prepare(self) -> list[str | Path]:
        return [sys.executable, "-u", "-m", f"{__package__}.{self.name}", *self._arguments]

    def _environment(self) -> dict[str, str]:
        return dict(os.environ) | {"PYTHONPATH": SEARCH_PATH}

    def _ready(self) -> bool:
        return "ready" in self._log().splitlines()
