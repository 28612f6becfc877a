"""`ebbing doctor`, `rebuild`, `sweep` and `dead-letters`."""

import json
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from .common import AsJson, Data, Url, run

dead_letters = typer.Typer(help="List or retry the records that were set aside.", no_args_is_help=True)


def _say(line: str) -> None:
    """Ids and causes come from outside, so their control characters are kept off the terminal."""
    typer.echo("".join(char if char.isprintable() else ascii(char)[1:-1] for char in line))


def doctor(data: Data = None, as_json: AsJson = False) -> None:
    """Check each dependency and name the fix. Exits with 1 on a fault."""

    async def work() -> bool:
        from ..admin.doctor import examine

        faulty = False
        async for finding in examine(data):
            faulty |= finding.status == "fault"
            if as_json:
                typer.echo(json.dumps(finding._asdict()))
                continue
            _say(f"{finding.status:<6}{finding.check:<15}{finding.message}")
            if finding.fix:
                _say(f"{'':<6}{'fix:':<15}{finding.fix}")
        return faulty

    raise typer.Exit(int(run(work())))


def rebuild(
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Write the whole store anew; on a data folder, re-embed it in place."),
    ] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on with what is left of users whom Kafka has lost too.")
    ] = False,
    data: Data = None,
) -> None:
    """Restore Weaviate from the changes topic, or re-embed the store."""

    def progress(partitions: Iterable[int], total: int) -> Iterable[int]:
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        return track(
            partitions, "partitions", total, console=console, transient=True, disable=not console.is_terminal
        )

    async def work() -> None:
        from ..admin.rebuild import rebuild
        from ..settings import Settings

        written = await rebuild(
            Settings.load(data=data), replace=replace, accept_loss=accept_loss, progress=progress
        )
        _say("written: " + ", ".join(f"{name} {count}" for name, count in written.items()))

    run(work())


def sweep(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    days: Annotated[int, typer.Option(min=0, max=36_500, help="With --dry-run: look this far ahead.")] = 0,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Evict and purge what is due, for all users."""
    if (days or as_json) and not dry_run:
        raise typer.BadParameter("--days and --json need --dry-run")

    async def work() -> None:
        from ..admin import sweep
        from ..settings import Settings

        settings = Settings.load(data=data)
        if not dry_run:
            await sweep.sweep(settings)
            _say("asked the evict worker for a sweep" if settings.kafka else "swept")
            return
        at, users, counts = datetime.now(UTC) + timedelta(days=days), set(), Counter[tuple[str, str]]()
        async for due in sweep.dry_run(settings, at):
            users.add(due.user_id)
            counts[due.tier, due.reason] += 1
            if as_json:
                typer.echo(json.dumps(due.model_dump()))
        if not as_json:
            _say(f"due by {at:%Y-%m-%d %H:%M} UTC: memories {counts.total()}, users {len(users)}")
            for (tier, reason), count in counts.most_common():
                _say(f"{count:>9}  {tier:<10}{reason}")

    run(work())


@dead_letters.command("list")
def list_letters(data: Data = None, url: Url = None, as_json: AsJson = False) -> None:
    """Show each one's origin, time, state, user and cause; with --json, its record too."""

    async def work() -> None:
        from ..admin.dead_letters import list_letters
        from ..settings import Settings

        letters = await list_letters(Settings.load(data=data, url=url))
        for letter in letters:
            if as_json:
                typer.echo(json.dumps(letter.model_dump(mode="json")))
            else:
                when = f"{letter.at:%Y-%m-%d %H:%M:%S}"
                _say(f"{letter.origin}  {when}  {letter.state}  {letter.user_id or '-'}  {letter.cause}")
        if not (letters or as_json):
            _say("no dead letters")

    run(work())


@dead_letters.command()
def retry(
    origins: Annotated[list[str] | None, typer.Argument(help="As `list` shows them; by default all.")] = None,
    record: Annotated[
        typer.FileBinaryRead | None, typer.Option(help="A mended record to send instead, for one origin.")
    ] = None,
    data: Data = None,
    url: Annotated[str | None, typer.Option(hidden=True)] = None,  # `list` takes it, so say why this cannot
) -> None:
    """Send them again. Safe to repeat. Exits with 1 if one could not be sent."""

    async def work() -> bool:
        from ..admin.dead_letters import retry
        from ..settings import Settings

        settings = Settings.load(data=data, url=url)
        results = await retry(settings, origins or (), record.read() if record else None)
        for result in results:
            _say(f"{result.origin}  {result.result}")
        if not results:
            _say("no dead letters")
        return any(result.failed for result in results)

    raise typer.Exit(int(run(work())))
