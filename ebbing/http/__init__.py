"""The HTTP server: a thin layer over the client, in either mode."""

from .probes import serving_probes
from .server import create_app, serve

__all__ = ["create_app", "serve", "serving_probes"]
