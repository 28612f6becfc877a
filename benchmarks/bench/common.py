"""What every benchmark shares: its options, its result, statistics and synthetic text."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

import numpy as np

from harness import cluster

from .synthetic import facts, queries

__all__ = ["RESULTS", "Cell", "Options", "Table", "check", "facts", "percentile", "queries"]

RESULTS = Path("build/bench")
_CLUSTER = ("EBBING_KAFKA", "EBBING_WEAVIATE", "EBBING_WEAVIATE_GRPC_PORT", "EBBING_WEAVIATE_API_KEY")

Cell = str | int | float | None


@dataclass
class Options:
    """As a context manager it stops the servers that it started."""

    quick: bool = False
    locomo: Path | None = None
    folder: Path = field(default_factory=lambda: Path(mkdtemp(prefix="ebbing-bench-")))
    peer: bool = True
    """Whether to measure mem0 too."""
    price: tuple[float, float] = (0.40, 1.60)
    """Dollars per million prompt tokens and per million reply tokens."""
    baseline: Path | None = None
    _stack: ExitStack = field(default_factory=ExitStack, repr=False)

    @cached_property
    def cluster_env(self) -> dict[str, str]:
        """The Kafka and Weaviate that the environment names, or else throwaway ones."""
        if "EBBING_KAFKA" in _STARTED_WITH and "EBBING_WEAVIATE" in _STARTED_WITH:
            return dict(_STARTED_WITH)
        return dict(self._stack.enter_context(cluster()).env)

    def scratch(self) -> Path:
        """A new, empty folder."""
        return Path(mkdtemp(dir=self.folder))

    def __enter__(self) -> Self:
        # Benchmarks measure default settings, and must never reach a paid LLM or someone's own memories.
        for name in [name for name in os.environ if name.startswith(("EBBING_", "OPENAI_"))]:
            self._stack.callback(os.environ.__setitem__, name, os.environ.pop(name))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


_STARTED_WITH = {name: os.environ[name] for name in _CLUSTER if name in os.environ}


@dataclass
class Table:
    """Cells keep their numbers, so that the saved JSON can be plotted. None is a figure not measured."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def markdown(self) -> str:
        lines = [self.headings, ["---"] * len(self.headings), *([*map(_shown, row)] for row in self.rows)]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"### {self.title}\n\n{grid}\n\n{self.note}".rstrip()


def _shown(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return "–" if cell is None else cell
    if abs(cell) >= 100:
        return f"{cell:,.0f}"
    return np.format_float_positional(float(cell), precision=3, fractional=False, trim="-")


def percentile(values: Sequence[float], percent: float) -> float:
    return float(np.percentile(values, percent))


def check(holds: object, otherwise: str) -> None:
    """A timing counts only if the work was done."""
    if not holds:
        raise RuntimeError(f"The benchmark is void: {otherwise}")
