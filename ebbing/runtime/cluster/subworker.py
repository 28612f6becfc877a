"""A second process that lives and dies with a worker.

The two share a socket. The worker's first line starts the work, and each later one asks for a `Health`. The child
also sends one when it is ready. Either takes the end of the socket for the other's death.
"""

import asyncio
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from ebbing.agents import Tasks
from ebbing.schemas import EbbingError, encode

from ..health import Health

_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_ANSWER_SECONDS = 2
_STOP_SECONDS = 22  # it drains for up to 10, and stops for up to 10
_LONGEST_REPORT = 2**24


def _begin(main: Callable[[socket.socket], None], link: socket.socket, workers_end: socket.socket) -> None:
    workers_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches both, and the worker passes it on
    if link.recv(1):
        main(link)


class Subworker:
    """The worker's side. Create it before any event loop or thread: on Linux it forks, to share what is imported."""

    def __init__(self, roles: Sequence[str], main: Callable[[socket.socket], None]) -> None:
        self._roles, self._listening = roles, Tasks()
        self._link, theirs = socket.socketpair()
        context: Any = multiprocessing.get_context(_START_METHOD)
        self._process = context.Process(target=_begin, args=(main, theirs, self._link), daemon=True)
        self._process.start()
        theirs.close()
        self._asking = asyncio.Lock()
        self._stop_by: float | None = None
        self._reports: asyncio.Queue[Health] = asyncio.Queue()
        self._writer: asyncio.StreamWriter | None = None
        self._last_metrics = ""
        self.ready = asyncio.Event()

    @property
    def fault(self) -> BaseException | None:
        return self._listening.fault

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        reader, writer = await asyncio.open_connection(sock=self._link, limit=_LONGEST_REPORT)
        writer.write(b"\n")
        self._writer = writer
        self._listening.start(self._listen(reader))
        try:
            yield
        finally:
            await asyncio.to_thread(self._process.join, max(self.stop() - time.monotonic(), 0))
            status = self._process.exitcode
            self._process.kill()
            await self._listening.stop()
            writer.close()
        if status not in (0, -signal.SIGTERM):
            raise EbbingError(f"the process of {', '.join(self._roles)} did not stop in order")

    def stop(self) -> float:
        """It drains first, as a worker does. Returns when it must have ended."""
        if self._stop_by is None:
            self._stop_by = time.monotonic() + _STOP_SECONDS
            self._process.terminate()
        return self._stop_by

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            async for line in reader:
                health = Health.model_validate_json(line)
                self._last_metrics = health.metrics
                self._reports.put_nowait(health)
                if health.parts:
                    self.ready.set()
        self._writer = None
        if self._stop_by is None:
            raise EbbingError(f"the process of {', '.join(self._roles)} has ended")

    async def health(self) -> Health:
        """Without an answer it is not ready, and its last metrics stand, so that no counter runs backwards."""
        parts = dict.fromkeys(self._roles, False)
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS), self._asking:
                if self._writer and not self._writer.is_closing():
                    self._reports = asyncio.Queue()
                    self._writer.write(b"\n")
                    parts |= (await self._reports.get()).parts
        return Health(parts=parts, metrics=self._last_metrics)


@asynccontextmanager
async def reporting(link: socket.socket) -> AsyncIterator[Callable[[Callable[[], Health]], None]]:
    """The child's side. Yields a function to call, once ready, with where its `Health` comes from."""
    reader, writer = await asyncio.open_connection(sock=link)
    sources = [lambda: Health(parts={})]

    def report() -> None:
        writer.write(encode(sources[-1]()) + b"\n")

    def announce(source: Callable[[], Health]) -> None:
        sources.append(source)
        report()

    async def answer() -> None:
        with suppress(ConnectionError):
            async for _ in reader:
                report()
        os._exit(1)

    answering = asyncio.create_task(answer())
    try:
        yield announce
    finally:
        answering.cancel()
        writer.close()
