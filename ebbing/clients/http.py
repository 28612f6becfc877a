"""The client over HTTP, for an `ebbing serve` in either mode."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from ebbing.schemas import (
    Change,
    DeadLetter,
    HitCount,
    ListedDeadLetter,
    Misconfigured,
    Origin,
    Query,
    Record,
    Reply,
    Request,
    Turn,
    Unavailable,
    batches,
    encode,
)

from ..settings import Settings, reveal
from .base import Client

R = TypeVar("R", bound=Record)
_BATCH_BYTES = 2**20
# Longer than the server waits for a request, and than the gap between a stream's keep-alives.
_SILENCE_SECONDS = 90


class _Accepted(Record):
    origins: list[Origin]


class _Hits(Record):
    hits: list[HitCount]


class _DeadLetters(Record):
    dead_letters: list[ListedDeadLetter]


def _bodies(turns: Sequence[Turn]) -> Iterator[bytes]:
    """JSON lists that stay well inside the server's limits, however long the turns are."""
    for batch in batches(map(encode, turns), len(turns), _BATCH_BYTES, len):
        yield b"[%b]" % b",".join(batch)


class HttpClient(Client):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._url, self._key = settings.url or "", reveal(settings.api_key)

    async def _open(self, stack: AsyncExitStack) -> None:
        headers = {b"Content-Type": b"application/json"} | (
            {b"Authorization": f"Bearer {self._key}".encode()} if self._key else {}
        )
        # No cap on connections: streams and waits are long, and would starve the queries behind them.
        http = httpx.AsyncClient(
            base_url=self._url,
            headers=headers,
            timeout=httpx.Timeout(_SILENCE_SECONDS, connect=10),
            limits=httpx.Limits(max_keepalive_connections=20, keepalive_expiry=2),
        )
        self._http = await stack.enter_async_context(http)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        self._ensure_open()
        try:
            yield
        except httpx.HTTPError as error:
            raise Unavailable(f"{self._url}: {str(error) or type(error).__name__}") from error
        except ValidationError:
            raise Unavailable(f"{self._url} did not answer as an Ebbing server does") from None

    async def _check(self, response: httpx.Response) -> None:
        if response.status_code in (401, 403):
            raise Misconfigured(f"{self._url} refused the call: set the same EBBING_API_KEY here and there")
        if not response.is_success:
            with suppress(ValidationError):  # a proxy's page; its status says more
                Reply.model_validate_json(await response.aread()).checked()
            raise Unavailable(f"{self._url} answered {response.status_code} {response.reason_phrase}")

    async def _call(self, answer: type[R], method: str, path: str, **options: Any) -> R:
        with self._reaching():
            response = await self._http.request(method, path, **options)
            await self._check(response)
            return answer.model_validate_json(response.content)

    async def _publish(self, turns: Sequence[Turn]) -> list[Origin]:
        origins = []
        for body in _bodies(turns):
            origins += (await self._call(_Accepted, "POST", "/v1/turns?origins=true", content=body)).origins
        return origins

    async def _ask(self, query: Query) -> Reply:
        timeout = query.timeout_ms / 1000 + 5
        return await self._call(Reply, "POST", "/v1/queries", content=encode(query), timeout=timeout)

    async def _request(self, request: Request) -> Reply:
        return await self._call(Reply, "POST", "/v1/requests", content=encode(request))

    async def _events(self, response: httpx.Response) -> AsyncIterator[Change]:
        # Split by hand: httpx's lines also end at U+2028, which JSON leaves as it is.
        pending = b""
        with self._reaching():
            async for chunk in response.aiter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        yield Change.model_validate_json(line[5:])
        raise Unavailable("the server closed the stream of changes")

    @asynccontextmanager
    async def changes(
        self, user_id: str | None = None, *, from_start: bool = False
    ) -> AsyncIterator[AsyncIterator[Change]]:
        parameters = {"from_start": str(from_start)} | ({} if user_id is None else {"user_id": user_id})
        async with AsyncExitStack() as stack:
            with self._reaching():
                stream = self._http.stream("GET", "/v1/changes", params=parameters)
                response = await stack.enter_async_context(stream)
                await self._check(response)
            yield self._events(response)

    async def hits(self, user_id: str) -> list[HitCount]:
        path = f"/v1/users/{quote(user_id, safe='').replace('.', '%2E')}/hits"
        return (await self._call(_Hits, "GET", path)).hits

    async def dead_letters(self) -> list[DeadLetter]:
        return list((await self._call(_DeadLetters, "GET", "/v1/dead-letters")).dead_letters)
