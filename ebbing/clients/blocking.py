"""The client for code without `await`. Each call is handed to the async client, on a thread of its own."""

import asyncio
import atexit
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from anyio.from_thread import BlockingPortal, start_blocking_portal

from ebbing.schemas import Change, Misconfigured

from .base import Client

P = ParamSpec("P")
T = TypeVar("T")


class _Closed(Misconfigured):
    def __str__(self) -> str:
        return "the client is closed"


class _Bridge:
    """Runs calls on the loop's thread. Closing ends those in flight, then releases what `_stack` holds."""

    def __init__(self, portal: BlockingPortal) -> None:
        self._portal, self._stack = portal, AsyncExitStack()
        self._calls: set[asyncio.Task[Any]] = set()
        self._closed, self._closing = False, asyncio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(_Closed):
            self._wait_for(self._release)

    def _call(self, work: Callable[[], Awaitable[T]]) -> T:
        async def owned() -> T:
            if self._closed:
                raise _Closed
            self._calls.add(task := cast(asyncio.Task[Any], asyncio.current_task()))
            task.add_done_callback(self._calls.discard)
            return await work()

        return self._wait_for(owned)

    def _wait_for(self, work: Callable[[], Awaitable[T]]) -> T:
        try:
            future = self._portal.start_task_soon(work)
        except RuntimeError:  # the loop has stopped
            raise _Closed from None
        try:
            return future.result()
        except CancelledError:
            raise _Closed from None
        finally:
            future.cancel()  # Ctrl-C must not leave the call running

    async def _release(self) -> None:
        self._closed = True
        async with self._closing:
            for call in self._calls:
                call.cancel()
            await asyncio.gather(*self._calls, return_exceptions=True)
            await self._stack.aclose()


class Changes(_Bridge, Iterator[Change]):
    """Waits for each next event. It ends when it or its client is closed, from any thread."""

    async def _open(self, owner: "BlockingClient", user_id: str | None, from_start: bool) -> Self:
        stream = owner._client.changes(user_id, from_start=from_start)
        self._events = await self._stack.enter_async_context(stream)
        owner._streams.add(self)
        self._stack.callback(owner._streams.discard, self)
        return self

    def __next__(self) -> Change:
        try:
            return self._call(lambda: anext(self._events))
        except (_Closed, StopAsyncIteration):
            raise StopIteration from None


def _drawn(argument: Any) -> Any:
    """A caller's generator or cursor is read on the caller's thread, where it may block."""
    return list(argument) if isinstance(argument, Iterator) else argument


def _blocking(
    method: Callable[Concatenate[Client, P], Awaitable[T]],
) -> Callable[Concatenate["BlockingClient", P], T]:
    @wraps(method)
    def call(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        # By name, so that a transport's own version of the method is the one that runs.
        bound: Callable[..., Awaitable[T]] = getattr(self._client, method.__name__)
        given, named = [*map(_drawn, args)], {name: _drawn(value) for name, value in kwargs.items()}
        return self._call(lambda: bound(*given, **named))

    return call


class BlockingClient(_Bridge):
    """`Client`'s methods without `await`, for any number of threads. It is open until `close` or the end of `with`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._streams: set[Changes] = set()
        with ExitStack() as thread:
            super().__init__(thread.enter_context(start_blocking_portal(name="ebbing")))
            self._call(lambda: self._stack.enter_async_context(client))
            self._stack.push_async_callback(self._release_streams)
            self._thread = thread.pop_all()
        _close_at_exit(self)

    async def _release_streams(self) -> None:
        for stream in list(self._streams):
            await stream._release()

    def close(self) -> None:
        """Calls that other threads are waiting for raise an `EbbingError`."""
        atexit.unregister(self.close)
        with self._thread:
            super().close()

    def changes(self, user_id: str | None = None, *, from_start: bool = False) -> Changes:
        """Every event from this call on. Close the iterator, or use it in `with`, to free its connection."""
        return self._call(lambda: Changes(self._portal)._open(self, user_id, from_start))

    add = _blocking(Client.add)
    publish = _blocking(Client.publish)
    wait = _blocking(Client.wait)
    context = _blocking(Client.context)
    search = _blocking(Client.search)
    explain = _blocking(Client.explain)
    memories = _blocking(Client.memories)
    forecast = _blocking(Client.forecast)
    history = _blocking(Client.history)
    export = _blocking(Client.export)
    import_memories = _blocking(Client.import_memories)
    remember = _blocking(Client.remember)
    correct = _blocking(Client.correct)
    forget = _blocking(Client.forget)
    restore = _blocking(Client.restore)
    pin = _blocking(Client.pin)
    feedback = _blocking(Client.feedback)
    end_session = _blocking(Client.end_session)
    erase = _blocking(Client.erase)
    hits = _blocking(Client.hits)
    dead_letters = _blocking(Client.dead_letters)
    check = _blocking(Client.check)
    ask = _blocking(Client.ask)
    request = _blocking(Client.request)


def _close_if_alive(reference: weakref.ref[BlockingClient]) -> None:
    if memory := reference():
        memory.close()


def _close_at_exit(memory: BlockingClient) -> None:
    atexit.register(memory.close)
    if memory._client._in_process:
        # Thread pools refuse work before `atexit` runs, which would leave turns for the next start.
        # This hook runs before theirs. It cannot be undone, so it must not keep a closed client alive.
        threading._register_atexit(_close_if_alive, weakref.ref(memory))  # type: ignore[attr-defined]
