"""Tokens for SASL OAUTHBEARER: from an OIDC provider, or from the user's own code."""

import asyncio
import inspect
import pkgutil
import ssl
import time
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from aiokafka import conn
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from ebbing.schemas import Misconfigured

from .tls import certificate_fault, tls_error_behind

_FETCH_SECONDS = 10
_PAUSE_SECONDS = 2
_UNSTATED_LIFETIME_SECONDS = 60
_RENEW_AFTER = 0.8
_URL = "EBBING_KAFKA_OAUTH_TOKEN_URL"
_CLIENT = "EBBING_KAFKA_OAUTH_CLIENT_ID and EBBING_KAFKA_OAUTH_CLIENT_SECRET"
_SCOPE = "EBBING_KAFKA_OAUTH_SCOPE"
_PROVIDER = "EBBING_KAFKA_OAUTH_PROVIDER"
_STANDARD_ERRORS = {
    "invalid_client": _CLIENT,
    "unauthorized_client": _CLIENT,
    "invalid_grant": _CLIENT,
    "invalid_scope": _SCOPE,
    "invalid_request": f"{_URL} and {_SCOPE}",
    "unsupported_grant_type": _URL,
}


class NoToken(KafkaConnectionError):  # type: ignore[misc]
    """aiokafka retries a failed connection, while any other error would end its background tasks."""

    def __init__(self, reason: str, *, lasting: bool) -> None:
        super().__init__(reason)
        self.reason, self.lasting = reason, lasting


class Token(NamedTuple):
    value: str
    lifetime: float


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Shared by clients on several event loops, so all of its work is done on one thread of its own."""

    def __init__(self, fetch: Callable[[], Token], extensions: Mapping[str, str], settings: str) -> None:
        self._fetch, self._extensions = fetch, dict(extensions)
        self.settings = settings
        """What to check if the broker refuses a token."""
        self._thread = ThreadPoolExecutor(1, "kafka-tokens")
        self._token = Token("", 0)
        self._fetched_at = self._renew_at = 0.0
        self._failure: NoToken | None = None

    def extensions(self) -> dict[str, str]:
        return self._extensions

    async def token(self) -> str:
        async with asyncio.timeout(2 * _FETCH_SECONDS):
            return await asyncio.wrap_future(self._thread.submit(self._current))

    def refused(self) -> None:
        """The issuer may have changed its keys, so a refused token is not kept for its lifetime."""
        self._renew_at = min(self._renew_at, max(time.time(), self._fetched_at + _PAUSE_SECONDS))

    def _current(self) -> str:
        if time.time() >= self._renew_at:
            self._renew()
        if self._failure and time.time() >= self._fetched_at + self._token.lifetime:
            raise NoToken(self._failure.reason, lasting=self._failure.lasting)
        return self._token.value

    def _renew(self) -> None:
        """The wall clock is the one that a token expires by, and it runs while a laptop sleeps."""
        asked_at = time.time()
        try:
            self._token, self._fetched_at, self._failure = self._fetch(), asked_at, None
            self._renew_at = asked_at + _RENEW_AFTER * self._token.lifetime
        except NoToken as failure:
            # Each client tries to connect ten times a second, which must not all reach the issuer.
            self._failure, self._renew_at = failure, time.time() + _PAUSE_SECONDS


@cache
def oidc_tokens(
    url: str, client: tuple[str, str], scope: str | None, extensions: tuple[str, ...], ca_file: Path | None
) -> Tokens:
    """The client-credentials flow. Equal settings share their token."""
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    trusted = ssl.create_default_context()
    if ca_file:
        trusted.load_verify_locations(ca_file)

    def fetch() -> Token:
        try:
            return _issued(httpx.post(url, data=form, auth=client, verify=trusted, timeout=_FETCH_SECONDS))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _unreached(error) from None

    return Tokens(fetch, _pairs(extensions), f"{_URL}, {_SCOPE} and EBBING_KAFKA_OAUTH_EXTENSIONS")


def _pairs(extensions: tuple[str, ...]) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in extensions)


def _unreached(error: Exception) -> NoToken:
    if isinstance(cause := tls_error_behind(error), ssl.SSLCertVerificationError):
        return NoToken(f"the server at {_URL} {certificate_fault(cause, _URL)}", lasting=True)
    lasting = isinstance(error, httpx.InvalidURL)
    return NoToken(f"no answer from {_URL} ({type(error).__name__})", lasting=lasting)


def _issued(response: httpx.Response) -> Token:
    """An answer can echo the secret, so no more is told than its status and a standard error code."""
    status, settings = response.status_code, _CLIENT if response.status_code in (400, 401, 403) else _URL
    if response.is_server_error or status in (408, 429):
        raise NoToken(f"{_URL} answered {status}", lasting=False)
    code = ""
    with suppress(ValueError, TypeError, AttributeError):
        body = response.json()
        if response.is_success and isinstance(token := body.get("access_token"), str) and token:
            return Token(token, float(body.get("expires_in") or _UNSTATED_LIFETIME_SECONDS))
        if body.get("error") in _STANDARD_ERRORS:
            code, settings = f" {body['error']}", _STANDARD_ERRORS[body["error"]]
    raise NoToken(f"the token endpoint gave no token ({status}{code}): check {settings}", lasting=True)


def own_tokens(given: Any, extensions: tuple[str, ...]) -> Tokens:
    """From a function, an object with `token()`, a class of such objects, or the import path of any of these."""
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
        provider = found() if isinstance(found, type) else found
        its_extensions = dict(getattr(provider, "extensions", dict)())
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise Misconfigured(f"{_PROVIDER}: cannot load it: {error}") from error
    if not callable(ask := getattr(provider, "token", provider)):
        raise Misconfigured(f"{_PROVIDER}: {type(provider).__name__} is not a function, and lacks token()")
    return Tokens(_OwnProvider(ask).fetch, its_extensions | _pairs(extensions), _PROVIDER)


class _OwnProvider:
    """It is asked for each new connection. If it is async, it always runs on the same loop."""

    def __init__(self, ask: Callable[[], Any]) -> None:
        self._ask, self._loop = ask, asyncio.new_event_loop()
        weakref.finalize(self, self._loop.close)

    def fetch(self) -> Token:
        try:
            if inspect.isawaitable(token := self._ask()):
                token = self._loop.run_until_complete(asyncio.wait_for(token, _FETCH_SECONDS))
        except Exception as error:  # noqa: BLE001 - its message could hold a secret, so only its kind is told
            lasting = not isinstance(error, ConnectionError | TimeoutError)
            raise NoToken(f"{_PROVIDER} raised {type(error).__name__}", lasting=lasting) from None
        if not (isinstance(token, str) and token):
            raise NoToken(f"{_PROVIDER} must return the token, as a string", lasting=True)
        return Token(token, 0)


class _Authenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    """A broker refuses a token with a challenge, which aiokafka takes for a welcome.

    Once that is acknowledged (RFC 7628, 3.2.3), the broker fails the login as it does for a wrong password.
    """

    async def step(self, payload: bytes | None) -> Any:
        if payload and isinstance(tokens := self._sasl_oauth_token_provider, Tokens):
            tokens.refused()
            return b"\x01", True
        return await super().step(payload)


conn.OAuthAuthenticator = _Authenticator
