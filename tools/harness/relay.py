"""A stretch of network that can hold up what clients send, and deliver it after they are gone."""

import asyncio
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Self

from .servers import HOST

_CHUNK = 2**16
_ANSWER_SECONDS = 10


class Relay:
    """A TCP proxy at `port`, in front of another loopback port: `with Relay(weaviate.grpc_port) as relay`.

    A gRPC call lands late only if its client dies before it gives up, or its cancellation is delivered too.
    It must also fit in the 64 KB that HTTP/2 lets a client send unanswered.
    """

    def __init__(self, upstream_port: int) -> None:
        self.upstream_port, self.port = upstream_port, 0
        self.holding: bytes | None = None
        self._links: list[_Link] = []

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()
        self._run(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def held(self) -> bytes:
        return b"".join(link.held for link in list(self._links))

    def hold(self, from_bytes: bytes = b"") -> None:
        """Keep what a client sends, from the first piece with these bytes on. The server's answers still reach it."""
        self.holding = from_bytes

    def release(self, quiet: float = 1) -> None:
        """Deliver what was held. Blocks until the server has answered, and then been `quiet` for some seconds."""
        self._run(self._release(quiet))

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _open(self) -> None:
        self._server = await asyncio.start_server(self._serve, HOST, 0)
        self.port = self._server.sockets[0].getsockname()[1]

    async def _close(self) -> None:
        self._server.close()
        for link in self._links:
            link.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = _Link(self, writer)
        self._links = [*(other for other in self._links if not other.closed), link]
        with suppress(OSError):
            await link.connect()
            while data := await reader.read(_CHUNK):
                await link.send(data)
        link.client_left()

    async def _release(self, quiet: float) -> None:
        self.holding = None
        await asyncio.gather(*(link.deliver(quiet) for link in self._links if link.held))


class _Link:
    """A server cancels a request whose connection closes, so a link with late bytes outlives its client."""

    def __init__(self, relay: Relay, client: asyncio.StreamWriter) -> None:
        self._relay, self._client = relay, client
        self._server: asyncio.StreamWriter | None = None
        self._heard_at = 0.0
        self._delivering = self.closed = False
        self.held = b""

    async def connect(self) -> None:
        reader, self._server = await asyncio.open_connection(HOST, self._relay.upstream_port)
        self._answers = asyncio.create_task(self._pass_answers(reader, self._server))

    async def _pass_answers(self, reader: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(_CHUNK):
                self._heard_at = time.monotonic()
                if not self._client.is_closing():
                    self._client.write(data)
        server.close()
        if not self.held:
            self._client.close()

    async def send(self, data: bytes) -> None:
        if self.held or (self._relay.holding is not None and self._relay.holding in data):
            self.held += data
        elif self._server:
            self._server.write(data)
            await self._server.drain()

    async def deliver(self, quiet: float) -> None:
        self._delivering, began = True, time.monotonic()
        with suppress(OSError):
            # An HTTP/1.1 server hangs up on an idle connection, and takes the request on a new one as well.
            if self._answers.done():
                await self.connect()
            assert self._server
            self._server.write(self.held)
        self.held = b""
        while not (self._answers.done() or self._settled(began, quiet)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        self._delivering = False
        if self._client.is_closing() or self._answers.done():
            self.close()

    def _settled(self, began: float, quiet: float) -> bool:
        now = time.monotonic()
        return began < self._heard_at < now - quiet or now > began + quiet + _ANSWER_SECONDS

    def client_left(self) -> None:
        self._client.close()
        if not (self.held or self._delivering):
            self.close()

    def close(self) -> None:
        self.closed = True
        for writer in (self._client, self._server):
            if writer:
                writer.transport.abort()
