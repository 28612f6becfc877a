"""The HTTP server: a thin layer over the client, in either mode."""

from .server import create_app, serve

__all__ = ["create_app", "serve"]
