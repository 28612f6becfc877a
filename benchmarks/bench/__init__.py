"""Benchmarks, run by `make bench`. Not part of the wheel.

Every module here that defines `run(options: Options) -> list[Table]` is a benchmark of that name.
"""
