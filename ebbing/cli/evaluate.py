"""`ebbing eval`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from .common import AsJson, run

if TYPE_CHECKING:
    from ..evaluation.scoring import Report


def evaluate(
    file: Annotated[
        Path | None, typer.Argument(help="Your own golden set, in JSON Lines, instead of the shipped one.")
    ] = None,
    split: Annotated[str, typer.Option(help="Only the conversations of this split: dev or test.")] = "all",
    profile: Annotated[str | None, typer.Option(help="A shipped profile's name, or a TOML file.")] = None,
    misses: Annotated[bool, typer.Option("--misses", help="Also list each turn that went wrong.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score the configured extractor and profile. Exits with 1 if a safety fact is lost."""
    report = run(_score(file, split, profile))
    if as_json:
        typer.echo(report.model_dump_json())
    else:
        typer.echo("\n".join([*_summary(report), *_confusion(report), *_misses(report, misses)]))
    if report.safety_lost:
        typer.echo(f"ebbing: safety facts lost: {report.safety_lost}", err=True)
        raise typer.Exit(1)


async def _score(file: Path | None, split: str, profile: str | None) -> "Report":
    from ..evaluation.golden import SHIPPED, read_golden
    from ..evaluation.run import score
    from ..settings import Settings

    conversations, settings = read_golden(file or SHIPPED, split), Settings.load(profile=profile)
    with typer.progressbar(length=len(conversations), file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        return await score(settings, conversations, bar.update)


def _summary(report: "Report") -> Iterator[str]:
    from ..evaluation.scoring import MEASURES

    yield f"extractor {report.extractor}, {report.user_turns} user turns\n"
    for name, share in report.measures.items():
        if share.of:
            yield f"{MEASURES[name].title:<38}{share.count:>5} of {share.of:<5}{share.count / share.of:>5.0%}"
    for kind, count in report.tokens.items():
        yield f"{kind + ' tokens per user turn':<38}{count / max(report.user_turns, 1):>5.0f}"


def _confusion(report: "Report") -> Iterator[str]:
    from ebbing.schemas import Tier

    tiers = get_args(Tier)
    yield "\nlabelled \\ stored" + "".join(f"{tier:>11}" for tier in tiers)
    for labelled in tiers:
        given: dict[Tier, int] = dict(report.tiers.get(labelled, {}))
        yield f"{labelled:<17}" + "".join(f"{given.get(tier, 0):>11}" for tier in tiers)


def _misses(report: "Report", every: bool) -> Iterator[str]:
    """Lost safety facts are always shown. JSON keeps a turn's control characters off the terminal."""
    shown = [miss for miss in report.misses if every or miss.measure == "safety_kept"]
    if shown:
        yield ""
    for miss in shown:
        where, said, stored = (
            json.dumps(part, ensure_ascii=not str(part).isprintable())
            for part in (miss.conversation, miss.said, " | ".join(miss.stored))
        )
        yield f"{miss.measure}, in {where}: {said} gave {stored if miss.stored else 'nothing'}"
