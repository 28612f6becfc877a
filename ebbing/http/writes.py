"""The routes that change something."""

import asyncio
from collections.abc import Awaitable
from typing import Annotated, Any, TypeVar

from fastapi import Body, Response

from ebbing.schemas import DeadlineExceeded, EbbingError, Receipt, Reply, Request

from ..clients.base import Client
from . import answers
from .answers import api_router, as_json
from .errors import failure
from .parameters import Correction, Exported, Publishing, RememberBody, Requesting, Turns, Verdict, Waiting
from .reading import IN_QUERY, Ebbing, PathId

T = TypeVar("T")
Options = Annotated[Requesting, IN_QUERY]
Patience = Annotated[Waiting, IN_QUERY]

router = api_router("Write")
_MEMORY = "/users/{user_id}/memories/{memory_id}"
_HINT = "are the workers running, and can they reach the store and the LLM?"


async def _in_time(work: Awaitable[T], options: Waiting) -> T:
    try:
        async with asyncio.timeout(options.timeout_ms / 1000):
            return await work
    except TimeoutError:
        raise DeadlineExceeded(
            f"not applied within {options.timeout_ms} ms, though it may be yet: {_HINT}"
        ) from None


async def _do(client: Client, options: Requesting, op: str, user_id: str, **fields: Any) -> Receipt:
    request = {"op": op, "user_id": user_id, "request_id": options.request_id, **fields}
    return await _in_time(client.request(request), options)


@router.post("/turns", response_model=answers.Accepted)
async def add_turns(
    turns: Annotated[Turns, Body()], options: Annotated[Publishing, IN_QUERY], client: Ebbing
) -> Response:
    """One turn or a list. Answers once they are durable, or with `wait` once they are applied and visible."""
    accepted = await client.publish(turns)
    answer: dict[str, Any] = {"turn_ids": [after.turn_id for _, after in accepted]}
    try:
        if options.wait:
            await client.wait(accepted, options.seconds_for(len(turns)))
    except DeadlineExceeded as error:
        return failure(DeadlineExceeded(f"{error}: {_HINT}"), **answer)
    except EbbingError as error:
        return failure(error, **answer)
    return as_json(answer | ({"origins": [after.origin for _, after in accepted]} if options.origins else {}))


@router.post("/memories")
async def remember(request: RememberBody, options: Patience, client: Ebbing) -> answers.Remembered:
    """Store a fact as it is worded. What is left out is classified."""
    receipt = await _in_time(client.request(request), options)
    return answers.Remembered(action=receipt.action, id=receipt.id, replaced_id=receipt.replaced_id)


@router.patch(_MEMORY)
async def correct(
    user_id: PathId, memory_id: PathId, body: Correction, options: Options, client: Ebbing
) -> Receipt:
    """Reword a memory. It keeps its id, and its history keeps the old text."""
    return await _do(client, options, "correct", user_id, memory_id=memory_id, fact=body.fact)


@router.delete(_MEMORY)
async def forget(user_id: PathId, memory_id: PathId, options: Options, client: Ebbing) -> Receipt:
    """Remove a memory, and the versions that it superseded, for good."""
    return await _do(client, options, "forget", user_id, memory_id=memory_id)


@router.post(_MEMORY + "/restore")
async def restore(user_id: PathId, memory_id: PathId, options: Options, client: Ebbing) -> Receipt:
    """Bring back an evicted memory with a new lifetime."""
    return await _do(client, options, "restore", user_id, memory_id=memory_id)


@router.put(_MEMORY + "/pin")
async def pin(user_id: PathId, memory_id: PathId, options: Options, client: Ebbing) -> Receipt:
    """A pinned memory is never evicted and is in every context."""
    return await _do(client, options, "pin", user_id, memory_id=memory_id)


@router.delete(_MEMORY + "/pin")
async def unpin(user_id: PathId, memory_id: PathId, options: Options, client: Ebbing) -> Receipt:
    """Let it fade again."""
    return await _do(client, options, "pin", user_id, memory_id=memory_id, pinned=False)


@router.post(_MEMORY + "/feedback")
async def give_feedback(
    user_id: PathId, memory_id: PathId, body: Verdict, options: Options, client: Ebbing
) -> Receipt:
    """`used` counts as a hit; `wrong` undoes the last hardening."""
    return await _do(client, options, "feedback", user_id, memory_id=memory_id, verdict=body.verdict)


@router.post("/users/{user_id}/sessions/{session_id}/end")
async def end_session(user_id: PathId, session_id: PathId, options: Options, client: Ebbing) -> Receipt:
    """Evict the session's `session`-tier memories, including those of turns still in flight."""
    return await _do(client, options, "end_session", user_id, session_id=session_id)


@router.post("/users/{user_id}/import")
async def import_memories(
    user_id: PathId, body: Exported, options: Patience, client: Ebbing
) -> answers.Imported:
    """Store an export as it is, under this user. Ids that are taken are left alone, so it can be repeated."""
    return answers.Imported(count=await _in_time(client.import_memories(user_id, body.memories), options))


@router.delete("/users/{user_id}")
async def erase(user_id: PathId, options: Options, client: Ebbing) -> Receipt:
    """Remove everything about a user. `gone_by` says when the last copy is due to leave the topics."""
    return await _do(client, options, "erase", user_id)


@router.post("/requests", response_model=Reply)
async def send_request(request: Request, options: Patience, client: Ebbing) -> Response:
    """Any request, as on the `requests` topic."""
    receipt = await _in_time(client.request(request), options)
    return as_json(Reply(request_id=request.request_id, result=receipt).wire())
