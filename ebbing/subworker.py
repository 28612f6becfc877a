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
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from ebbing.agents import Tasks
from ebbing.schemas import EbbingError, encode

from .health import Health

_ANSWER_SECONDS = 2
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
        context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing
        self._process = context.Process(target=_begin, args=(main, theirs, self._link), daemon=True)
        self._process.start()
        theirs.close()
        self._asking, self._stopping = asyncio.Lock(), False
        self._reports: asyncio.Queue[Health] = asyncio.Queue()
        self.ready = asyncio.Event()

    @property
    def fault(self) -> BaseException | None:
        return self._listening.fault

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        reader, self._writer = await asyncio.open_connection(sock=self._link, limit=_LONGEST_REPORT)
        self._writer.write(b"\n")
        self._listening.start(self._listen(reader))
        try:
            yield
        finally:
            self.stop()
            await asyncio.to_thread(self._process.join)
            await self._listening.stop()
            self._writer.close()

    def stop(self) -> None:
        """It drains first, as a worker does."""
        if not self._stopping:
            self._stopping = True
            self._process.terminate()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            async for line in reader:
                health = Health.model_validate_json(line)
                self._reports.put_nowait(health)
                if health.parts:
                    self.ready.set()
        if not self._stopping:
            raise EbbingError(f"the process of {', '.join(self._roles)} has ended")

    async def health(self) -> Health:
        silent = Health(parts=dict.fromkeys(self._roles, False))
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS), self._asking:
                self._reports = asyncio.Queue()
                self._writer.write(b"\n")
                return silent + await self._reports.get()
        return silent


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
