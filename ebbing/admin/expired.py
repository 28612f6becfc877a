"""For `ebbing doctor`: the records that Kafka deleted before they were finished."""

from collections import defaultdict

from ebbing.streams import (
    Connection,
    Fetcher,
    Topics,
    committed_offsets,
    dead_letters,
    expired,
    guarded_topics,
    partition_counts,
)

FIX = "send them again from their source; then add workers, or raise the topic's retention"
_MOST_SHOWN = 5


async def expired_records(connection: Connection, topics: Topics) -> list[str]:
    """One message for each partition with a loss, for as long as its dead letter is kept."""
    counts = await partition_counts(connection)
    # In this order, since a worker commits past a loss only after it has written the letter.
    lost = await _passed_by_retention(connection, topics, counts)
    if topics["dead-letters"] in counts:
        async for letter in dead_letters(connection, topics):
            if letter.last_offset is not None:
                spans, first = lost[letter.origin.log], letter.origin.offset
                spans[first] = max(spans.get(first, 0), letter.last_offset)
    return [f"Kafka deleted unfinished records of {log}, at {_listed(lost[log])}" for log in sorted(lost)]


async def _passed_by_retention(
    connection: Connection, topics: Topics, counts: dict[str, int]
) -> dict[str, dict[int, int]]:
    """What no worker has told of yet, as each partition's first and last offsets."""
    readers = guarded_topics(topics)
    async with Fetcher(connection) as fetcher:
        starts = await fetcher.starts((topic, n) for topic in readers for n in range(counts.get(topic, 0)))
    commits = {role: await committed_offsets(connection, topics[role]) for role in set(readers.values())}
    lost: dict[str, dict[int, int]] = defaultdict(dict)
    for (topic, partition), start in starts.items():
        log = f"{topic}:{partition}"
        if offsets := expired(topics, topic, commits[readers[topic]].get(log), start):
            lost[log][offsets[0]] = offsets[-1]
    return lost


def _listed(spans: dict[int, int]) -> str:
    shown = ", ".join(f"{first} to {last}" for first, last in sorted(spans.items())[:_MOST_SHOWN])
    return f"offsets {shown}" + (f" and {len(spans) - _MOST_SHOWN} more" if len(spans) > _MOST_SHOWN else "")
