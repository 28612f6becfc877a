"""The agents pace themselves as the models do."""

from ebbing.models import Pacer

__all__ = ["Pacer"]
