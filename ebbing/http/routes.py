"""The REST routes."""

from collections.abc import AsyncIterator
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Body, Depends, Response
from fastapi import Request as HttpRequest
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator, Field

from ebbing.schemas import MAX_BATCH_TURNS, Query, Receipt, Remember, Reply, Request, Turn, encode

from ..client import Client

router = APIRouter(prefix="/v1")


async def _client(request: HttpRequest) -> Client:
    client: Client = request.app.state.client
    return client


Ebbing = Annotated[Client, Depends(_client)]
PathId = Annotated[str, BeforeValidator(lambda raw: unquote(raw.encode("latin-1"), errors="strict"))]
Turns = Annotated[
    list[Turn],
    Field(max_length=MAX_BATCH_TURNS),
    BeforeValidator(
        lambda body: body if isinstance(body, list) else [body], json_schema_input_type=Turn | list[Turn]
    ),
    Body(),
]


def _json(body: bytes) -> Response:
    return Response(body, media_type="application/json")


def _options(request: HttpRequest) -> dict[str, Any]:
    return dict(request.query_params)


@router.post("/turns")
async def add_turns(
    turns: Turns, client: Ebbing, wait: bool = False, origins: bool = False
) -> dict[str, Any]:
    """Answers once the turns are durable, or with `wait` once they are applied and visible."""
    accepted = await client.publish(turns)
    if wait:
        await client.wait(accepted)
    answer: dict[str, Any] = {"turn_ids": [after.turn_id for _, after in accepted]}
    return answer | ({"origins": [after.origin for _, after in accepted]} if origins else {})


@router.post("/memories")
async def remember(request: Remember, client: Ebbing) -> dict[str, Any]:
    return (await client.request(request)).model_dump(include={"action", "id", "replaced_id"})


@router.get("/memories/search")
async def search(request: HttpRequest, client: Ebbing) -> Response:
    reply = await client.ask(_options(request) | {"view": "search"})
    return _json(b'{"results":[' + b",".join(map(encode, reply.memories or ())) + b"]}")


@router.get("/users/{user_id}/context")
async def context(user_id: PathId, request: HttpRequest, client: Ebbing) -> Response:
    return _json((await client.ask(_options(request) | {"user_id": user_id, "view": "context"})).wire())


@router.get("/users/{user_id}/memories")
async def memories(user_id: PathId, client: Ebbing, limit: int = 100, cursor: str | None = None) -> Any:
    reply = await client.ask({"user_id": user_id, "view": "list", "top_n": limit, "cursor": cursor})
    return {"memories": reply.memories, "next_cursor": reply.next_cursor}


@router.delete("/users/{user_id}")
async def erase(user_id: PathId, client: Ebbing) -> Receipt:
    return await client.erase(user_id)


@router.get("/users/{user_id}/hits")
async def hits(user_id: PathId, client: Ebbing) -> Any:
    return {"hits": await client.hits(user_id)}


@router.get("/dead-letters")
async def dead_letters(client: Ebbing) -> Any:
    return {"dead_letters": await client.dead_letters()}


@router.post("/queries")
async def ask(query: Query, client: Ebbing) -> Response:
    """Any query, as on the `queries` topic."""
    return _json((await client.ask(query)).wire())


@router.post("/requests")
async def perform(request: Request, client: Ebbing) -> Response:
    """Any request, as on the `requests` topic."""
    return _json(Reply(request_id=request.request_id, result=await client.request(request)).wire())


@router.get("/changes")
async def changes(client: Ebbing, user_id: str | None = None, from_start: bool = False) -> StreamingResponse:
    """Change events, as server-sent events."""

    async def stream() -> AsyncIterator[bytes]:
        async with client.changes(user_id, from_start=from_start) as events:
            yield b": following\n\n"
            async for change in events:
                yield b"data: " + encode(change) + b"\n\n"

    body = stream()
    first = await anext(body)  # so that the headers promise every event from now on

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for part in body:
            yield part

    return StreamingResponse(whole(), media_type="text/event-stream")
