"""Options and error handling that all commands share."""

from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from rich.table import Table

    from ..clients.base import Client

T = TypeVar("T")
_ID_CHARS = 36
Data = Annotated[Path | None, typer.Option("--data", metavar="DIR", help="Run embedded, on this folder.")]
Url = Annotated[str | None, typer.Option("--url", help="Talk to this `ebbing serve`.")]
User = Annotated[str, typer.Option("--user", help="The user's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
MemoryId = Annotated[str, typer.Argument(metavar="ID", help="A memory's id, or its first 8 characters.")]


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
    except BrokenPipeError:
        raise  # Typer ends quietly on it
    except (EbbingError, OSError) as error:
        warn(error)
        raise typer.Exit(1) from None


def warn(message: object) -> None:
    from .render import plain

    typer.echo(f"ebbing: {plain(message)}", err=True)


def client_for(data: Path | None, url: str | None, *, create: bool = False) -> "Client":
    """Only a command that brings memories may `create` a store: a mistyped folder must not look empty."""
    from ebbing.schemas import Misconfigured

    from ..connecting import connect
    from ..settings import Settings

    if data and url:
        raise Misconfigured("give --data or --url, not both")
    settings = Settings.load(data=data, url=url)
    if not (create or settings.url or settings.kafka):
        from ebbing.stores import FILE_NAME

        if not (settings.data / FILE_NAME).is_file():
            raise Misconfigured(f"there is no store in {settings.data}: check --data, or pass --url")
        from ..runtime.embedded import Embedded

        return Embedded(settings, warm=False)
    return connect(settings)


def call(
    data: Path | None, url: str | None, work: "Callable[[Client], Awaitable[T]]", *, create: bool = False
) -> T:
    """Run `work` on the client that the options and the environment call for."""

    async def connected() -> T:
        async with client_for(data, url, create=create) as client:
            return await work(client)

    return run(connected())


def answer(as_json: bool, value: object, *views: "Table | str") -> None:
    """Print `value` for a script, or else the `views` of it."""
    from .render import json_line, show

    if as_json:
        typer.echo(json_line(value))
    else:
        for view in views:
            show(view)


async def full_id(client: "Client", user_id: str, given: str) -> str:
    """Tables show the start of an id, so that is accepted wherever an id is."""
    from ebbing.schemas import Invalid, NotFound

    from .render import SHORT_ID

    if len(given) < SHORT_ID:
        raise Invalid(f"give at least {SHORT_ID} characters of the memory's id")
    if len(given) >= _ID_CHARS:
        return given
    found = [memory.id for memory in await client.export(user_id) if memory.id.startswith(given)]
    if not found:
        raise NotFound("this user has no memory with that id")
    if len(found) > 1:
        raise Invalid(f"several memories begin so: {', '.join(found)}")
    return found[0]
