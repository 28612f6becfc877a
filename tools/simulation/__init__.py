"""A deterministic simulation of the commit: the real owners and readers, on made-up servers and time.

Not part of the wheel.
"""

from .run import ALL_FAULTS, Broken, simulate

__all__ = ["ALL_FAULTS", "Broken", "simulate"]
