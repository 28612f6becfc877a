"""Builds the application and serves it."""

import asyncio
import logging
from contextlib import AsyncExitStack
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from ebbing.agents import once_reachable
from ebbing.schemas import EbbingError, Misconfigured

from ..clients.base import Client
from ..connecting import connect
from ..runtime.gc_tuning import collect_seldom
from ..runtime.probes import listen, probe_routes, serving
from ..runtime.signals import stop_on_signal
from ..settings import Settings, reveal
from . import events, pages, reads, writes
from .errors import handle_errors
from .guards import Guards, is_loopback, is_open

log = logging.getLogger("ebbing")
_ABOUT = (
    "Long-term memory for chat agents. If the server has an `EBBING_API_KEY`, send it as a bearer token. "
    "Bodies are JSON. Moments are ISO 8601, in UTC unless they name a zone."
)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI cannot see: the guards' key, and that the stream is not JSON."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"bearer": []}]
        for path in filter(is_open, document["paths"]):
            document["paths"][path]["get"]["security"] = []
        document["paths"]["/v1/changes"]["get"]["responses"]["200"]["content"].pop("application/json", None)
        return document


def create_app(client: Client, api_key: str | None = None) -> FastAPI:
    app = _Application(
        title="Ebbing",
        description=_ABOUT,
        version=version("ebbing"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own spans and logs would hold URLs, and so users' ids and queries.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.client, app.state.closing = client, asyncio.Event()
    app.add_middleware(Guards, api_key=api_key)
    handle_errors(app)

    async def readiness() -> dict[str, bool]:
        try:
            await client.check()
        except EbbingError:
            return {"recall": False}
        return {"recall": True}

    for router in (reads.router, writes.router, events.router, probe_routes(readiness), pages.router):
        app.include_router(router)
    return app


async def serve(settings: Settings, host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT."""
    if not (is_loopback(host) or settings.api_key):
        raise Misconfigured(
            f"to listen on {host}, set EBBING_API_KEY: callers then send it as a bearer token"
        )
    # EBBING_URL is where clients find this server, not something for it to forward to.
    client = connect(settings.model_copy(update={"url": None}))
    async with AsyncExitStack() as stack:
        await once_reachable(stack.enter_async_context, client)  # it may be started before the workers
        collect_seldom()
        listener, app = listen(host, port), create_app(client, reveal(settings.api_key))
        async with serving(app, listener):
            where = "Kafka at " + ",".join(settings.kafka) if settings.kafka else f"data in {settings.data}"
            log.info("listening on http://%s:%d, with %s", host, listener.getsockname()[1], where)
            await stop_on_signal().wait()
            app.state.closing.set()
