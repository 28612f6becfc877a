"""Caches that hold users' text, and so must be emptied by a forget or an erase."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_clearers: list[Callable[[], None]] = []


def text_cache(last: int) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        cached = lru_cache(last)(function)
        _clearers.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def clear_text_caches() -> None:
    for clear in _clearers:
        clear()
