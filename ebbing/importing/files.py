"""A file as text, and places in it."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ebbing.schemas import Invalid

# What `surrogateescape` makes of a byte that does not decode.
UNDECODED = re.compile("[\udc80-\udcff]")
WRONG_ENCODING = "not in the expected encoding: name the file's with --encoding, such as cp1252"


class Item(NamedTuple):
    """A value of the file, not yet checked."""

    where: str
    value: Any


class Bad(NamedTuple):
    where: str
    why: str


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """`-` is standard input. A byte that does not decode spoils its own record only."""
    try:
        raw = io.BufferedReader(io.FileIO(0, closefd=False) if str(path) == "-" else io.FileIO(path))
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    with raw:
        try:
            text = io.TextIOWrapper(raw, encoding or json.detect_encoding(raw.peek(4)), "surrogateescape")
        except LookupError:
            raise Invalid(f"--encoding: {encoding} is not a known text encoding") from None
        try:
            yield text
        except UnicodeError:
            raise Invalid(f"{path}: {WRONG_ENCODING}") from None
