"""`ebbing ingest`, `export` and `import`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .common import AsJson, Data, Url, answer, call, client_for, run, warn

if TYPE_CHECKING:
    from ..clients.base import Client
    from ..importing import Bad, Placed, Report

File = Annotated[Path, typer.Argument(allow_dash=True, help="The file, or - for standard input.")]
Encoding = Annotated[str | None, typer.Option(help="If it is not UTF-8 or UTF-16, such as cp1252.")]


def _complain(file: Path, bad: "Bad") -> None:
    warn(f"{'standard input' if str(file) == '-' else file}, {bad.where}: {bad.why}")


def _zone(name: str | None) -> tzinfo:
    from dateutil.tz import gettz

    if not (zone := gettz(name) if name else UTC):
        raise typer.BadParameter("not a zone such as Europe/Paris", param_hint="--timezone")
    return zone


def ingest(
    file: File,
    user: Annotated[str | None, typer.Option(help="The user of the records that name none.")] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2025.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(help="Of times that name none; UTC by default.")] = None,
    encoding: Encoding = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the turns as JSON Lines, and store nothing.")
    ] = False,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Learn from a chat file. Safe to run twice.

    It reads JSON Lines or a JSON array of turns, CSV, OpenAI messages, ShareGPT and ChatGPT exports.
    """
    from ..importing import Calendar, open_text, read_turns

    calendar, complain = Calendar(day_first, _zone(timezone)), partial(_complain, file)

    async def work() -> int:
        with open_text(file, encoding) as text:
            records = read_turns(text, user, calendar)
            if dry_run:
                return await _print_turns(records, complain)
            report = await _ingest(client_for(data, url, create=True), records, complain)
        answer(as_json, report, *_summary(report))
        return report.bad_records + report.failed

    if run(work()):
        raise typer.Exit(1)


async def _print_turns(records: "Iterable[Placed | Bad]", complain: "Callable[[Bad], None]") -> int:
    from asyncio import sleep

    from ..importing import Bad

    bad = 0
    for record in records:
        await sleep(0)  # lets Ctrl-C through
        if isinstance(record, Bad):
            bad += 1
            complain(record)
        else:
            answer(True, record.turn.model_dump(exclude_defaults=True))
    return bad


async def _ingest(
    client: "Client", records: "Iterable[Placed | Bad]", complain: "Callable[[Bad], None]"
) -> "Report":
    from ..importing import Ingestion
    from .progress import watching

    ingestion = Ingestion(client, complain)
    report = ingestion.report

    def status() -> str:
        users = f"; counting facts, at user {report.users:,}" if report.users else ""
        return f"{report.turns:,} turns sent, {report.applied + report.failed:,} done{users}"

    async with client, watching(status):
        return await ingestion.run(records)


def _summary(report: "Report") -> Iterator[str]:
    from .render import counted

    line = f"{counted(report.applied, 'turn')} of {counted(report.users, 'user')} applied"
    line += f", {report.failed:,} failed" if report.failed else ""
    yield line + (f", {counted(report.bad_records, 'bad record')} skipped." if report.bad_records else ".")
    other = f", {report.evicted_otherwise:,} evicted for other reasons" if report.evicted_otherwise else ""
    yield (
        f"Facts from this file: {report.active:,} active, {report.superseded:,} superseded, "
        f"{report.past_lifetime:,} already past their lifetime{other}."
    )
    if report.past_lifetime:
        yield "Facts age from their turn's time. See `ebbing memories --status evicted` and `ebbing restore`."


@contextmanager
def _destination(path: Path | None) -> Iterator[Callable[[bytes], object]]:
    """A file is private to its owner, and appears whole or not at all."""
    from tempfile import TemporaryDirectory

    from ebbing.schemas import Invalid

    if path is None or str(path) == "-":
        yield typer.echo
        return
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise Invalid(f"--output: {path} is not a file in a folder that exists")
    with TemporaryDirectory(dir=target.parent, prefix=".ebbing-") as folder:
        draft = Path(folder, "export")
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield lambda line: file.write(line + b"\n")
        draft.replace(target)


async def _every_user(client: "Client") -> list[str]:
    from ebbing.schemas import Invalid

    from ..runtime.embedded import Embedded

    if not isinstance(client, Embedded):
        raise Invalid("--all works on a data folder only: pass --data, or name each --user")
    await client.settle()
    return client.users()


def export(
    user: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every user of a data folder.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Instead of standard output.")] = None,
    data: Data = None,
    url: Url = None,
) -> None:
    """Write memories as JSON Lines, exactly as they are stored."""
    from asyncio import sleep

    from ..importing import HEADER
    from .render import counted, json_line

    if bool(user) == everyone:
        raise typer.BadParameter("give either --user or --all")

    async def work(client: "Client") -> str:
        users, count = dict.fromkeys(user or await _every_user(client)), 0
        with _destination(output) as write:
            write(json_line(HEADER))
            for user_id in users:
                await sleep(0)  # lets Ctrl-C through
                # An import numbers them anew, and `seq` breaks ties, so their order is kept.
                for memory in sorted(await client.export(user_id), key=lambda memory: memory.seq):
                    write(json_line(memory))
                    count += 1
        return f"Exported {counted(count, 'memory', 'memories')} of {counted(len(users), 'user')}."

    typer.echo(call(data, url, work), err=True)


def import_(
    file: File,
    user: Annotated[str | None, typer.Option(help="Store one user's export under this id instead.")] = None,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Store the memories of an `ebbing export`. Safe to run twice."""
    from ..importing import Imported, import_file, open_text
    from .progress import watching
    from .render import counted

    totals = Imported()

    async def work() -> None:
        with open_text(file) as text:
            async with client_for(data, url, create=True) as client, watching(status):
                await import_file(client, text, user, partial(_complain, file), totals)

    def status() -> str:
        return f"Imported {counted(totals.imported, 'memory', 'memories')}; {totals.already_there:,} already there."

    run(work())
    answer(as_json, totals, status())
    if totals.bad_records:
        raise typer.Exit(1)
