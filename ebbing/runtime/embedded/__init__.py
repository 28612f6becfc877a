"""The embedded runtime: the same agents around a durable inbox in SQLite."""

from .runtime import Embedded

__all__ = ["Embedded"]
