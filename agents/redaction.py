"""What a dead letter may show of its record."""

import base64
from collections.abc import Iterator
from typing import Any, TypeVar

from ebbing.memory import holds_secret
from ebbing.schemas import DeadLetter, Invalid, load_json

L = TypeVar("L", bound=DeadLetter)


def raw_record(letter: DeadLetter) -> bytes | None:
    if letter.record is None:
        return None
    return base64.b64decode(letter.record) if letter.encoding == "base64" else letter.record.encode()


def _texts(value: Any, name: str = "") -> Iterator[str]:
    """Each value after its field's name, which may be what labels it as a secret."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _texts(child, key)
    elif isinstance(value, list):
        for child in value:
            yield from _texts(child, name)
    elif isinstance(value, str | int):
        yield f"{name}: {value}"


def _without_record(letter: L) -> L:
    return letter.changed(record=None, encoding="utf-8")


def without_secret(letter: L) -> L:
    """The whole record goes, since a masked one would be retried as if it were the original."""
    raw = raw_record(letter) or b""
    try:
        texts = list(_texts(load_json(raw)))
    except Invalid:
        texts = [raw.replace(b"\0", b"").decode(errors="replace")]  # the zeros of UTF-16 would hide a label
    return _without_record(letter) if any(map(holds_secret, texts)) else letter


def as_shown(letter: L) -> L:
    """A record that names no user could be an erased user's."""
    return without_secret(letter) if letter.user_id else _without_record(letter)
