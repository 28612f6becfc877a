"""Signs of life on standard error, for work that has no deadline."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from .common import warn

STALL_SECONDS = 30.0


async def _notice_stalls(status: Callable[[], str]) -> None:
    before, told = status(), False
    while True:
        await asyncio.sleep(STALL_SECONDS)
        stalled, before = status() == before, status()
        if stalled and not told:
            warn("still waiting: are the workers and the LLM up? What was accepted is kept if you stop")
        told = stalled


@asynccontextmanager
async def watching(status: Callable[[], str] = lambda: "waiting") -> AsyncIterator[None]:
    """A terminal shows `status` as it changes. If it stands still for long, that is said once."""
    spinner = Spinner("dots")

    def view() -> Spinner:
        spinner.update(text=Text(status()))
        return spinner

    console = Console(stderr=True, quiet=not sys.stderr.isatty())
    watcher = asyncio.create_task(_notice_stalls(status))
    try:
        with Live(
            console=console,
            get_renderable=view,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=not console.quiet,
        ):
            yield
    finally:
        watcher.cancel()
