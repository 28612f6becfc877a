"""`ebbing serve` and `ebbing worker`."""

from enum import StrEnum
from typing import Annotated

import typer

from .common import Data, run


class Role(StrEnum):
    extract = "extract"
    consolidate = "consolidate"
    recall = "recall"
    reinforce = "reinforce"
    evict = "evict"


def serve(
    port: int = 8000,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs EBBING_API_KEY.")] = "127.0.0.1",
    data: Data = None,
) -> None:
    """Serve the HTTP API: embedded, or over Kafka if EBBING_KAFKA is set."""

    async def work() -> None:
        from .. import http
        from ..logging_setup import configure_logging
        from ..settings import Settings

        # With a cluster set, the server holds no state, and a data folder has nothing to hold.
        settings = Settings.load()
        settings = settings if settings.kafka else Settings.load(data=data)
        configure_logging(settings.log_format)
        await http.serve(settings, host, port)

    run(work())


def worker(
    role: Annotated[list[Role] | None, typer.Option(help="Run only this role; may be repeated.")] = None,
) -> None:
    """Run the agents on Kafka and Weaviate."""

    async def work() -> None:
        from ..logging_setup import configure_logging
        from ..settings import Settings
        from ..worker import run_worker

        settings = Settings.load()
        configure_logging(settings.log_format)
        await run_worker(settings, [name.value for name in role or Role])

    run(work())
