"""Health, readiness and metrics, for the HTTP server and for workers."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ebbing.schemas import Misconfigured, Record

from .health import Health


class Readiness(Record):
    ready: bool
    parts: dict[str, bool]


async def _own_metrics() -> str:
    return generate_latest().decode()


def probe_routes(
    readiness: Callable[[], Awaitable[dict[str, bool]]], measure: Callable[[], Awaitable[str]] = _own_metrics
) -> APIRouter:
    router = APIRouter(tags=["Probes"])

    @router.get("/healthz")
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @router.get("/readyz", response_model=Readiness, responses={503: {"model": Readiness}})
    async def ready() -> Response:
        """503 unless every part can do its work."""
        parts = await readiness()
        return JSONResponse(
            {"ready": all(parts.values()), "parts": parts}, 200 if all(parts.values()) else 503
        )

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """This process's Prometheus metrics."""
        return Response(await measure(), media_type=CONTENT_TYPE_LATEST)

    return router


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise Misconfigured(f"cannot listen on {host}:{port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_config(app: FastAPI) -> uvicorn.Config:
    """No access log: a URL holds a user's id and query."""
    return uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=3)


class QuietServer(uvicorn.Server):
    """Leaves signals to its owner, who has more to close than this server."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serving(app: FastAPI, listener: socket.socket) -> AsyncIterator[None]:
    server = QuietServer(server_config(app))
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task


@asynccontextmanager
async def serving_probes(
    host: str, port: int, health: Callable[[], Awaitable[Health]]
) -> AsyncIterator[None]:
    async def readiness() -> dict[str, bool]:
        return (await health()).parts

    async def measure() -> str:
        return (await health()).metrics

    app = FastAPI(openapi_url=None)
    app.include_router(probe_routes(readiness, measure))
    async with serving(app, listen(host, port)):
        yield
