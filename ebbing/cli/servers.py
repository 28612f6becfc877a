"""`ebbing serve`, `worker` and `download`."""

import sys
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from .common import Data, run

if TYPE_CHECKING:
    from socket import socket

    from ..settings import Settings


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
        from ..runtime.logging_setup import configure_logging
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
    from ebbing.stores import WeaviateStore  # noqa: F401 - imported once, for both processes

    from ..runtime.cluster.subworker import Subworker
    from ..runtime.cluster.worker import apart, run_worker
    from ..runtime.gc_tuning import collect_seldom

    collect_seldom()
    roles = [name.value for name in role or Role]
    subworker = Subworker(others, partial(_subworker, others)) if (others := apart(roles)) else None

    async def work() -> None:
        await run_worker(_worker_settings(), roles, subworker)

    run(work())


def _subworker(roles: list[str], link: "socket") -> None:
    from ..runtime.cluster.worker import run_subworker

    try:
        run(run_subworker(_worker_settings(), roles, link))
    except typer.Exit as failure:
        sys.exit(failure.exit_code)


def _worker_settings() -> "Settings":
    from ..runtime.logging_setup import configure_logging
    from ..settings import Settings

    settings = Settings.load()
    configure_logging(settings.log_format)
    return settings


def download() -> None:
    """Fetch the embedding models now, so that no first use waits for them."""

    async def work() -> None:
        from ebbing.models import MiniLM, Multilingual

        from ..settings import Settings

        settings = Settings.load()
        await MiniLM(settings.model_dir).check()
        if settings.reads_other_languages:
            await Multilingual(settings.multilingual_model_dir).ready()
        typer.echo("The models are ready.")

    run(work())
