"""Records that Kafka deleted before they were finished. They cannot be saved, but their loss is told."""

import logging
from collections.abc import Callable, Sequence

from faust.types import TP

from ebbing.agents import Outbox, Tasks, metrics, patiently, wall_clock
from ebbing.schemas import DeadLetter, Origin

from .commit.offsets import Progress
from .topics import Topics

log = logging.getLogger("ebbing")


def guarded_topics(topics: Topics) -> dict[str, str]:
    """Those on which every record matters, each with the role that reads it."""
    commands = (topics["requests"], topics["commands"], topics["commands.urgent"])
    return dict.fromkeys(topics.turn_topics, "extract") | dict.fromkeys(commands, "consolidate")


def expired(topics: Topics, topic: str, finished_to: int | None, start: int) -> range:
    """The unfinished offsets before a partition's `start`. Another's topic counts from when we first read it."""
    if topic not in guarded_topics(topics) or (finished_to is None and topic not in topics.specs()):
        return range(0)
    return range(finished_to or 0, start)


class Expiry:
    def __init__(self, topics: Topics, outbox: Outbox, tasks: Tasks) -> None:
        self._topics, self._outbox, self._tasks = topics, outbox, tasks
        for topic in guarded_topics(topics):
            metrics.EXPIRED.labels(topic)  # an alert on its increase needs the 0 before

    def check(self, partition: TP, offset: int | None, start: int, progress: Progress) -> None:
        """The commit waits for the letter, so that after a crash the next owner writes it."""
        if lost := expired(self._topics, partition.topic, offset, start):
            progress.hold(lost)
            self.report(partition, lost, None, lambda: progress.finish(lost.start))

    def report(
        self, partition: TP, offsets: Sequence[int], user_id: str | None, then: Callable[[], None]
    ) -> None:
        """Without a user the offsets were never seen, and some may have been no records, or finished ones."""
        count = f"{len(offsets)}" if user_id else f"up to {len(offsets)}"
        letter = DeadLetter(
            cause=f"expired: Kafka deleted {count} unfinished record(s) at offsets {offsets[0]} to {offsets[-1]}",
            origin=Origin(topic=partition.topic, partition=partition.partition, offset=offsets[0]),
            last_offset=offsets[-1],
            at=wall_clock(),
            user_id=user_id,
        )
        self._tasks.start(self._send(letter, len(offsets), then))

    async def _send(self, letter: DeadLetter, records: int, then: Callable[[], None]) -> None:
        await patiently(self._outbox.dead_letter, letter)
        log.error("%s: %s", letter.origin.log, letter.cause)
        metrics.EXPIRED.labels(letter.origin.topic).inc(records)
        then()
