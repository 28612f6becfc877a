"""Chooses the client that the settings call for."""

from typing import TYPE_CHECKING, Any

from .clients.base import Client
from .schemas import Misconfigured
from .settings import Settings

if TYPE_CHECKING:
    from .clients.blocking import BlockingClient


def connect(settings: Settings | None = None, **overrides: Any) -> Client:
    """A client for `async with`: over HTTP given a `url`, over Kafka given `kafka`, and otherwise embedded.

    Any setting can be passed by name; the rest come from the environment.
    """
    if settings and overrides:
        raise Misconfigured(
            "pass `settings` or settings by name, not both: `Settings.load` takes the same names"
        )
    settings = settings or Settings.load(**overrides)
    if (settings.url or settings.kafka) and (overrides.get("extractor") or overrides.get("embedder")):
        raise Misconfigured(
            "models run in the server or worker: set EBBING_EXTRACTOR or EBBING_EMBEDDER there"
        )
    # Each is imported only when chosen, so that a thin client loads no model.
    if settings.url:
        from .clients.http import HttpClient

        return HttpClient(settings)
    if settings.kafka:
        from .clients.kafka import KafkaClient

        return KafkaClient(settings)
    from .runtime.embedded import Embedded

    return Embedded(settings)


def connect_blocking(settings: Settings | None = None, **overrides: Any) -> "BlockingClient":
    """Like `connect`, but the client is already open and its methods block. Use it in `with`, or `close` it."""
    from .clients.blocking import BlockingClient

    return BlockingClient(connect(settings, **overrides))
