"""Chooses the client that the settings call for."""

from typing import Any

from .client import Client
from .settings import Settings


def connect(settings: Settings | None = None, **overrides: Any) -> Client:
    """A client for `async with`: over HTTP given a `url`, over Kafka given `kafka`, and otherwise embedded.

    Any setting can be passed by name; the rest come from the environment.
    """
    settings = settings or Settings.load(**overrides)
    # Each is imported only when chosen, so that a thin client loads no model.
    if settings.url:
        from .http_client import HttpClient

        return HttpClient(settings)
    if settings.kafka:
        from .kafka_client import KafkaClient

        return KafkaClient(settings)
    from .embedded import Embedded

    return Embedded(settings)
