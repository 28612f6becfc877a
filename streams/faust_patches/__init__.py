"""Faust, made to lose nothing. All use of its private API, and of aiokafka's beneath it, is here: hence the pins."""

from .app import App
from .tables import RestorableTable

__all__ = ["App", "RestorableTable"]
