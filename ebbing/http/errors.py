"""Every failure, as one JSON shape."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from ebbing.schemas import EbbingError, ErrorCode

_STATUS: dict[ErrorCode, int] = {
    "invalid": 422,
    "turn_failed": 422,
    "not_found": 404,
    "unavailable": 503,
    "deadline_exceeded": 504,
}
_NO_ROUTE = "no such route: see /docs. In a path, write an id's `/` as %2F"


def error_response(status: int, code: ErrorCode, message: str, **more: Any) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": {"code": code, "message": message}, **more}, status, headers)


def failure(error: EbbingError, **more: Any) -> JSONResponse:
    return error_response(_STATUS[error.code], error.code, str(error), **more)


def _field(location: tuple[str | int, ...], body: Any) -> str:
    """The path to the field as it was sent: a lone object is checked as a list of one."""
    source, *path = location
    if source == "body" and path[:1] == [0] and not isinstance(body, list):
        del path[0]
    return ".".join(map(str, path or [source]))


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(EbbingError)
    async def ours(_: Request, error: EbbingError) -> JSONResponse:
        return failure(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        faults = (f"{_field(fault['loc'], error.body)}: {fault['msg']}" for fault in error.errors()[:5])
        return error_response(422, "invalid", "; ".join(faults))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        if error.status_code == 404:
            return error_response(404, "not_found", _NO_ROUTE)
        response = error_response(error.status_code, "invalid", error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> JSONResponse:
        return error_response(500, "unavailable", f"{type(error).__name__}: see the server's log")
