"""Reaches Weaviate, and says why when it cannot."""

import asyncio
import logging
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import grpc
import httpx
import weaviate
from weaviate.exceptions import WeaviateBaseError

from ebbing.schemas import Misconfigured, Unavailable

# The client logs the objects of a failed batch, text and all.
logging.getLogger("weaviate-client").disabled = True

_TIMEOUT_SECONDS = 20
_GRPC_PORT = 50051


class TooLarge(Unavailable):
    """A message is over gRPC's limit, 100 MB by default."""


class NoCollection(Unavailable):
    pass


class _Missing(Unavailable):
    pass


class Refused(Misconfigured):
    """Weaviate will not do this, for the reason that it gives."""


@dataclass(frozen=True)
class WeaviateAddress:
    url: str
    grpc_host: str | None = None
    grpc_port: int | None = None
    api_key: str | None = field(default=None, repr=False)

    @property
    def grpc(self) -> tuple[str, int]:
        """Weaviate Cloud serves gRPC from another host than REST."""
        host, port = urlsplit(self.url).hostname or "", _GRPC_PORT
        if host.endswith(".weaviate.cloud"):
            host, port = f"grpc-{host}", 443
        elif host.endswith(".weaviate.network"):
            host, port = host.replace(".", ".grpc.", 1), 443
        return self.grpc_host or host, self.grpc_port or port


def _tls_fault(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error if type(error) in (ssl.SSLError, ssl.SSLCertVerificationError) else None


@asynccontextmanager
async def reaching_weaviate(seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[None]:
    """The client's own messages can quote an object, so only their kind is passed on."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (WeaviateBaseError, httpx.HTTPError, grpc.RpcError, OSError) as error:
        if fault := _tls_fault(error):
            raise Misconfigured(f"TLS to Weaviate failed ({fault}): check EBBING_WEAVIATE") from None
        if "message larger than max" in str(error):
            raise TooLarge("a message is too large for Weaviate's GRPC_MAX_MESSAGE_SIZE") from None
        if re.search(r"could not find class|non-existing index", str(error)):
            raise NoCollection("a collection is missing from Weaviate") from None
        raise Unavailable(f"Weaviate is unavailable ({type(error).__name__})") from error


class WeaviateClient:
    """Rows go over gRPC. The schema goes over plain REST, where Weaviate's own reasons can be read."""

    def __init__(self, address: WeaviateAddress) -> None:
        parts, (grpc_host, grpc_port) = urlsplit(address.url), address.grpc
        secure = parts.scheme == "https"
        self._client = weaviate.use_async_with_custom(
            http_host=parts.hostname or "",
            http_port=parts.port or (443 if secure else 80),
            http_secure=secure,
            grpc_host=grpc_host,
            grpc_port=grpc_port,
            grpc_secure=secure,
            auth_credentials=address.api_key,
            skip_init_checks=True,  # they would call PyPI
        )
        self._http = httpx.AsyncClient(
            base_url=f"{parts.scheme}://{parts.netloc}/v1",
            headers={"Authorization": f"Bearer {address.api_key}"} if address.api_key else {},
            timeout=None,
            transport=httpx.AsyncHTTPTransport(),  # with one of our own, no proxy is taken from the environment
        )

    async def connect(self) -> None:
        await self.rest("GET", "/meta")
        async with reaching_weaviate():
            await self._client.connect()

    async def close(self) -> None:
        await self._http.aclose()
        await self._client.close()

    def collection(self, name: str) -> Any:
        return self._client.collections.use(name, skip_argument_validation=True)

    async def find(self, path: str) -> Any:
        """None if there is no such thing. A proxy's 404 would say the same, so Weaviate must answer too."""
        try:
            return await self.rest("GET", path)
        except _Missing:
            await self.rest("GET", "/meta")
            return None

    async def rest(self, method: str, path: str, seconds: float = _TIMEOUT_SECONDS, **options: Any) -> Any:
        """Never send users' text this way: a refusal may quote it."""
        async with reaching_weaviate(seconds):
            response = await self._http.request(method, path, **options)
        if response.is_success:
            try:
                return response.json() if response.content or method == "GET" else None
            except ValueError:
                raise Unavailable(
                    f"the answer to {method} {path} is not Weaviate's: check EBBING_WEAVIATE"
                ) from None
        if response.status_code == 404:
            raise _Missing(f"Weaviate answered 404 to {method} {path}")
        if response.status_code == 401:
            raise Misconfigured("Weaviate refused the key: check EBBING_WEAVIATE_API_KEY")
        said = f"Weaviate answered {response.status_code} to {method} {path}: {response.text[:500].strip()}"
        raise (Refused if response.status_code in (400, 403, 422, 429) else Unavailable)(said)
