"""A seeded run of faults against real processes, and a checker of the promises. Not part of the wheel."""

from .run import Plan, Report, run_chaos

__all__ = ["Plan", "Report", "run_chaos"]
