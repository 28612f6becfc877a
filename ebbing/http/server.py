"""Builds the application and serves it."""

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ebbing.schemas import EbbingError, Misconfigured

from ..client import Client
from ..connecting import connect
from ..settings import Settings, reveal
from ..signals import stop_on_signal
from .guards import Guards, error_response, is_loopback
from .probes import listen, probe_routes, serving
from .routes import router

log = logging.getLogger("ebbing")
_STATUS = {"invalid": 422, "not_found": 404, "deadline_exceeded": 504, "unavailable": 503, "turn_failed": 422}


def create_app(client: Client, api_key: str | None = None) -> FastAPI:
    app = FastAPI(
        title="Ebbing", version=version("ebbing"), docs_url=None, redoc_url=None, redirect_slashes=False
    )
    app.state.client = client
    app.add_middleware(Guards, api_key=api_key)

    async def readiness() -> dict[str, bool]:
        try:
            await client.check()
        except EbbingError:
            return {"recall": False}
        return {"recall": True}

    @app.exception_handler(EbbingError)
    async def ours(_: Request, error: EbbingError) -> JSONResponse:
        return error_response(_STATUS[error.code], error.code, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        faults = (f"{'.'.join(map(str, f['loc'][1:] or f['loc']))}: {f['msg']}" for f in error.errors()[:5])
        return error_response(422, "invalid", "; ".join(faults))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return error_response(
            error.status_code, "not_found" if error.status_code == 404 else "invalid", error.detail
        )

    app.include_router(router)
    app.include_router(probe_routes(readiness))
    return app


async def serve(settings: Settings, host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT."""
    if not (is_loopback(host) or settings.api_key):
        raise Misconfigured(
            f"to listen on {host}, set EBBING_API_KEY: callers then send it as a bearer token"
        )
    # EBBING_URL is where clients find this server, not something for it to forward to.
    async with connect(settings.model_copy(update={"url": None})) as client:
        listener = listen(host, port)
        async with serving(create_app(client, reveal(settings.api_key)), listener):
            where = "Kafka at " + ",".join(settings.kafka) if settings.kafka else f"data in {settings.data}"
            log.info("listening on http://%s:%d, with %s", host, listener.getsockname()[1], where)
            await stop_on_signal().wait()
