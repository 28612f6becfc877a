"""Reads a request: strict about parameters, lenient about how JSON is labelled."""

import codecs
import json
from collections.abc import Callable, Coroutine, Iterator
from email.message import Message
from typing import Annotated, Any, get_origin, get_type_hints
from urllib.parse import parse_qsl, unquote

from fastapi import Depends, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator
from starlette.exceptions import HTTPException

from ebbing.schemas import Id, Invalid, Record, load_json, validate

from ..clients.base import Client

MAX_DEPTH = 32
MAX_VALUES = 1_000_000
MAX_ITEMS = 25_000
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


async def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


async def _options(request: Request) -> Any:
    return request.state.options


def _unquoted(raw: str) -> str:
    try:
        return unquote(raw.encode("latin-1"), errors="strict")
    except UnicodeError:
        raise ValueError("not percent-encoded UTF-8") from None


IN_QUERY = Depends(_options)
Ebbing = Annotated[Client, Depends(_client)]
PathId = Annotated[Id, BeforeValidator(_unquoted), Path(description="Percent-encoded, `/` and `%` included.")]


def _parameters(query: bytes, known: dict[str, bool]) -> dict[str, Any]:
    """`known` says of each name whether it may be repeated."""
    given: dict[str, Any] = {}
    for name, raw in parse_qsl(query.decode("latin-1"), keep_blank_values=True, encoding="latin-1"):
        if name not in known:
            raise Invalid(f"{name[:80]}: unknown parameter; this route takes {', '.join(known) or 'none'}")
        try:
            value = raw.encode("latin-1").decode()
        except UnicodeError:  # replacing the bad bytes would give two users one id
            raise Invalid(f"{name}: not percent-encoded UTF-8") from None
        if known[name]:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise Invalid(f"{name}: given more than once")
        else:
            given[name] = value
    return given


def _documented(options: type[BaseModel]) -> Iterator[dict[str, Any]]:
    for name, schema in options.model_json_schema()["properties"].items():
        about = {
            "description": schema.pop("description"),
            "required": options.model_fields[name].is_required(),
        }
        yield {"name": name, "in": "query", "schema": schema, **about}


def _as_utf8(body: bytes, content_type: str) -> bytes:
    label = Message()
    label["content-type"] = content_type
    # A byte order mark, or the zeros of UTF-16, outranks the label.
    evident = json.detect_encoding(body)
    charset = label.get_content_charset(evident) if evident == "utf-8" else evident
    try:
        if codecs.lookup(charset).name in _NOT_CHARSETS:
            raise LookupError
        return body.decode(charset).encode()
    except LookupError:
        raise HTTPException(415, f"Content-Type: unknown charset {charset[:40]}") from None
    except UnicodeError:
        raise Invalid(f"the body is not valid {charset}: name its charset in Content-Type") from None


def _check_extent(value: Any) -> None:
    level, count = [value], 0
    for _ in range(MAX_DEPTH + 1):
        containers = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        if not containers:
            return
        if (count := count + sum(map(len, containers))) > MAX_VALUES:
            raise HTTPException(413, f"the body holds more than {MAX_VALUES} values")
        if max(map(len, containers)) > MAX_ITEMS:  # each bad item would become an error of its own
            raise HTTPException(413, f"a list or an object holds more than {MAX_ITEMS} items")
        level = [child for container in containers for child in container]
    raise Invalid(f"the body is nested deeper than {MAX_DEPTH} levels")


class _JsonRequest(Request):
    """Its body is JSON whatever it is labelled: curl calls everything a form."""

    @classmethod
    async def of(cls, request: Request) -> Request:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "Content-Encoding: send the body uncompressed")
        parsed = cls({**request.scope, "headers": [(b"content-type", b"application/json")]}, request.receive)
        parsed._body = await request.body()
        if parsed._body:
            parsed._json = load_json(_as_utf8(parsed._body, request.headers.get("content-type", "")))
            _check_extent(parsed._json)
        return parsed


class StrictRoute(APIRoute):
    """Takes the query parameters in the model of its endpoint's `options`, and no others.

    They are checked here in one pass, since FastAPI spends time on each that a route might have been given.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **settings: Any) -> None:
        self._options: type[BaseModel] = get_type_hints(endpoint).get("options", Record)
        settings["openapi_extra"] = {"parameters": list(_documented(self._options))}
        super().__init__(path, endpoint, **settings)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = {name: get_origin(f.annotation) is tuple for name, f in self._options.model_fields.items()}

        async def checked(request: Request) -> Response:
            request.state.options = validate(self._options, _parameters(request.scope["query_string"], known))
            return await handle(await _JsonRequest.of(request) if self.body_field else request)

        return checked
