"""The change stream, as server-sent events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.responses import StreamingResponse

from ebbing.schemas import Change, EbbingError, encode

from .answers import api_router
from .parameters import Following
from .reading import IN_QUERY, Ebbing

KEEP_ALIVE_SECONDS = 15.0

router = api_router("Follow")
_EVENTS = {"text/event-stream": {"schema": {"$ref": "#/components/schemas/Change"}}}


async def _until_answered() -> AsyncIterator[AsyncExitStack]:
    """Closed after the response, where a caller's leaving cannot cancel the closing."""
    async with AsyncExitStack() as stack:
        yield stack


async def _frames(changes: AsyncIterator[Change], numbered: bool, after_seq: int) -> AsyncIterator[bytes]:
    with suppress(EbbingError):  # too late for a status; the caller sees the end, and its cause on returning
        async for change in changes:
            if change.data.seq > after_seq:
                yield (b"id: %d\n" % change.data.seq if numbered else b"") + b"data: %b\n\n" % encode(change)


async def _kept_alive(frames: AsyncIterator[bytes], closing: asyncio.Event) -> AsyncGenerator[bytes, None]:
    closed, coming = asyncio.ensure_future(closing.wait()), asyncio.ensure_future(anext(frames, b""))
    try:
        yield b": following\n\n"
        while not closed.done():
            await asyncio.wait((closed, coming), timeout=KEEP_ALIVE_SECONDS, return_when="FIRST_COMPLETED")
            if not coming.done():
                yield b": keep-alive\n\n"
            elif frame := coming.result():
                yield frame
                coming = asyncio.ensure_future(anext(frames, b""))
            else:
                return
    finally:
        closed.cancel()
        coming.cancel()


@router.get("/changes", response_model=Change, responses={200: {"content": _EVENTS}})
async def follow_changes(
    options: Annotated[Following, IN_QUERY],
    client: Ebbing,
    request: Request,
    stack: Annotated[AsyncExitStack, Depends(_until_answered)],
    last_event_id: Annotated[
        int | None, Header(description="With `user_id`: go on after this `seq`.")
    ] = None,
) -> StreamingResponse:
    """Server-sent events, each a CloudEvent. Once the headers have come, no later change is missed."""
    resuming = options.user_id is not None and last_event_id is not None
    changes = await stack.enter_async_context(
        client.changes(options.user_id, from_start=options.from_start or resuming)
    )
    frames = _frames(changes, options.user_id is not None, (last_event_id or 0) if resuming else -1)
    return StreamingResponse(
        await stack.enter_async_context(aclosing(_kept_alive(frames, request.app.state.closing))),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )
