"""Options and error handling that all commands share."""

from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

T = TypeVar("T")
Data = Annotated[Path | None, typer.Option("--data", metavar="DIR", help="Run embedded, on this folder.")]
Url = Annotated[str | None, typer.Option("--url", help="Talk to this `ebbing serve`.")]
User = Annotated[str, typer.Option("--user", help="The user's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a command's work. An `EbbingError` becomes a message and exit status 1."""
    import logging
    import sys

    from ebbing.schemas import EbbingError

    if sys.platform == "win32":
        from asyncio import run as run_loop
    else:
        from uvloop import run as run_loop

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        return run_loop(work)
    except EbbingError as error:
        typer.echo(f"ebbing: {error}", err=True)
        raise typer.Exit(1) from None
