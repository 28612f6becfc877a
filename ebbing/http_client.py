"""The client over HTTP, for an `ebbing serve` in either mode."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from ebbing.schemas import (
    Change,
    DeadLetter,
    HitCount,
    Misconfigured,
    Origin,
    Query,
    Reply,
    Request,
    Turn,
    Unavailable,
    encode,
    validate,
)

from .client import Client
from .settings import Settings, reveal


class HttpClient(Client):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._url, self._key = settings.url or "", reveal(settings.api_key)

    async def _open(self, stack: AsyncExitStack) -> None:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self._key}"} if self._key else {}
        )
        http = httpx.AsyncClient(base_url=self._url, headers=headers, timeout=httpx.Timeout(None, connect=10))
        self._http = await stack.enter_async_context(http)

    @asynccontextmanager
    async def _stream(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        try:
            async with self._http.stream(method, path, **options) as response:
                if response.status_code == 401:
                    raise Misconfigured("the server refused the key: check EBBING_API_KEY")
                if not response.is_success:
                    Reply.model_validate_json(await response.aread()).checked()
                    response.raise_for_status()
                yield response
        except httpx.HTTPError as error:
            raise Unavailable(f"{self._url}: {str(error) or type(error).__name__}") from error
        except ValidationError:
            raise Unavailable(f"{self._url} did not answer as an Ebbing server does") from None

    async def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        async with self._stream(method, path, **options) as response:
            await response.aread()
        return response

    async def _publish(self, turns: Sequence[Turn]) -> list[Origin]:
        body = b"[" + b",".join(map(encode, turns)) + b"]"
        response = await self._call("POST", "/v1/turns?origins=true", content=body)
        return validate(list[Origin], response.json()["origins"])

    async def _ask(self, query: Query) -> Reply:
        response = await self._call(
            "POST", "/v1/queries", content=encode(query), timeout=query.timeout_ms / 1000 + 5
        )
        return Reply.model_validate_json(response.content)

    async def _request(self, request: Request) -> Reply:
        return Reply.model_validate_json(
            (await self._call("POST", "/v1/requests", content=encode(request))).content
        )

    @asynccontextmanager
    async def changes(
        self, user_id: str | None = None, *, from_start: bool = False
    ) -> AsyncIterator[AsyncIterator[Change]]:
        async def events(response: httpx.Response) -> AsyncIterator[Change]:
            # Split by hand: httpx's lines also end at U+2028, which JSON leaves as it is.
            pending = b""
            async for chunk in response.aiter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        yield Change.model_validate_json(line[5:])
            raise Unavailable("the server closed the stream of changes")

        parameters = {"from_start": str(from_start)} | ({"user_id": user_id} if user_id else {})
        async with self._stream("GET", "/v1/changes", params=parameters) as response:
            yield events(response)

    async def hits(self, user_id: str) -> list[HitCount]:
        response = await self._call("GET", f"/v1/users/{quote(user_id, safe='').replace('.', '%2E')}/hits")
        return validate(list[HitCount], response.json()["hits"])

    async def dead_letters(self) -> list[DeadLetter]:
        return validate(
            list[DeadLetter], (await self._call("GET", "/v1/dead-letters")).json()["dead_letters"]
        )
