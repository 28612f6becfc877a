"""Caches of recently parsed text. Many rules read one sentence in turn."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_clearers: list[Callable[[], None]] = []


def remembering(last: int) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        cached = lru_cache(last)(function)
        _clearers.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def drop_parsed_text() -> None:
    """For a forget or an erase."""
    for clear in _clearers:
        clear()
