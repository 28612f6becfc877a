"""How much unfinished work a worker takes on. The rest waits on its topic."""

from collections import Counter
from collections.abc import Iterable

from faust.types import TP

MOST_BYTES_PER_TOPIC = 64 * 2**20
MOST_BYTES_PER_USER = 512 * 2**10
"""Or one record, if that is larger. The user's further records are parked: only their offsets are kept."""
STREAM_BUFFER_RECORDS = 1_000_000
"""Faust's own limit, set out of reach: a full buffer would hold up every topic of its app."""
MOST_CATCH_UP_RECORDS = 16
"""Old records that are read beside the live ones, and must not crowd them out."""


def unfinished_record_bytes(size: int) -> int:
    """Roughly the RAM that a record of `size` bytes takes while it is worked on."""
    return 3 * size + 2_500


def parked_run_bytes(records: int) -> int:
    return 8 * records + 500


def partitions_with_room(partitions: Iterable[TP], held_bytes: Counter[str]) -> set[TP]:
    """The limit is by topic, so that a backlog on one never holds up another."""
    return {tp for tp in partitions if held_bytes[tp.topic] < MOST_BYTES_PER_TOPIC}
