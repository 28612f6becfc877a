"""Bytes to records and back."""

import codecs
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json
from typing_extensions import TypeForm

from .errors import Invalid, describe

T = TypeVar("T")


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def load_json(raw: bytes | None) -> Any:
    try:
        return from_json((raw or b"").removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise Invalid(f"not JSON: {error}") from None


def validate(kind: TypeForm[T], value: object) -> T:
    """Check `value` against a model or a union of models; `Invalid` names the bad fields."""
    try:
        checked: T = _adapter(kind).validate_python(value)
    except ValidationError as error:
        raise Invalid(describe(error)) from None
    return checked


def decode(kind: TypeForm[T], raw: bytes | None) -> T:
    return validate(kind, load_json(raw))


def encode(record: BaseModel) -> bytes:
    return record.__pydantic_serializer__.to_json(record)
