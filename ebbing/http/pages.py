"""The inspector and the API's reference page."""

from importlib.resources import files

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

router = APIRouter(include_in_schema=False)
# Named here, because Windows' registry may call a script plain text, which a browser refuses as a module.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FILES = {file.name: file for file in (files("ebbing.http") / "static").iterdir()}


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response(_FILES[name].read_bytes(), media_type=_TYPES.get(name.rpartition(".")[2]))


@router.get("/")
def inspector() -> Response:
    return static("index.html")


@router.get("/docs")
def reference() -> Response:
    return static("reference.html")
