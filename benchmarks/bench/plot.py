"""Draw the saved results of `recall` and `ingest`."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .common import RESULTS

_COLOURS = {"Ebbing": "#0072b2", "mem0": "#d55e00", "floor": "#777777"}


def _colour(system: str) -> str:
    return _COLOURS[system.partition(",")[0]]


def _rows(table: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(table["headings"], row, strict=True)) for row in table["rows"]]


def _latency(axes: Axes, table: dict[str, Any]) -> None:
    rows = _rows(table)
    for system in dict.fromkeys(row["system"] for row in rows):
        sizes, times = zip(*((r["memories"], r["p50"]) for r in rows if r["system"] == system), strict=True)
        style = ":" if system == "floor" else "s--" if "FAISS" in system else "o-"
        label = "one embedding and one scan" if system == "floor" else system
        axes.loglog(sizes, times, style, color=_colour(system), label=label)
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "25" else "")
    axes.set(title=table["title"], xlabel="memories of the user", ylabel="p50 in ms (lower is better)")
    axes.legend(frameon=False)


def _rate(axes: Axes, table: dict[str, Any]) -> None:
    systems, rates = zip(*((row["system"], row["turns/s"]) for row in _rows(table)), strict=True)
    labels = [system.replace(", batched", ",\nbatched") for system in systems]
    axes.bar_label(axes.barh(labels, rates, color=[*map(_colour, systems)]), fmt="{:,.0f}", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set(title=table["title"], xlabel="turns a second, scripted LLM (higher is better)")


def draw(results: Path, image: Path) -> None:
    recall, ingest = (json.loads((results / f"{name}.json").read_text()) for name in ("recall", "ingest"))
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    _latency(left, recall["tables"][0])
    _rate(right, ingest["tables"][0])
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    quick = "; a quick run, whose figures mean little" if recall["quick"] or ingest["quick"] else ""
    figure.supxlabel(recall["machine"] + quick, fontsize="small", color=_COLOURS["floor"])
    figure.savefig(image, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench-plot ARGS=...", description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--image", type=Path, default=Path("docs/benchmarks.png"))
    try:
        draw(**vars(parser.parse_args()))
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing; `make bench` saves the results")
