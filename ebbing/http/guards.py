"""What every request must pass before it is routed."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import error_response

MAX_BODY_BYTES = 32 * 2**20
_TOO_LARGE = f"the body is larger than {MAX_BODY_BYTES} bytes"
_OPEN = ("/", "/docs", "/openapi.json", "/healthz", "/readyz")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-frame-options", b"DENY"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def is_open(path: str) -> bool:
    """These hold nothing of any user's."""
    return path in _OPEN or path.startswith("/static/")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _from_this_machine(headers: Headers) -> bool:
    """Host stops a rebound DNS name. Origin and Sec-Fetch-Site stop another site's forms, images and scripts."""
    host = headers.get("host", "")
    try:
        hostname = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return (
        is_loopback(hostname)
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    )


class Guards:
    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app, self._api_key = app, api_key

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if is_open(path):
            return None
        if self._api_key:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                token.strip().encode("latin-1"), self._api_key.encode()
            ):
                return error_response(401, "invalid", "send EBBING_API_KEY as a bearer token")
        elif not _from_this_machine(headers):
            return error_response(
                403, "invalid", "without EBBING_API_KEY, only this machine's own pages may call"
            )
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return error_response(413, "invalid", _TOO_LARGE)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Route on the path as it was sent, so that %2F in an id never becomes a separator.
        scope = {**scope, "path": scope["raw_path"].decode("latin-1")}
        received = 0

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            await send(message)

        return await (self._refusal(scope["path"], Headers(scope=scope)) or self._app)(scope, bounded, marked)
