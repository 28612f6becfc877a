"""One partition's decisions, as records.

`decisions` holds the batch that is being carried out: each batch takes the keys of the one before. `ledgers` holds
what stays and has no text. `changes` is written only once a decision has committed, because many consumers read
uncommitted records, and it is written in a transaction too, so that a former owner cannot.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from pydantic import TypeAdapter, ValidationError

from ebbing.schemas import CONTENT_TYPE, Change, Origin, Record, Unavailable, chunks, digest, encode
from ebbing.stores import DONE, LAYOUT, NOTE, USER, Decision, Fold, Layout, Ledgers, Note

from ..kafka.sender import Outgoing
from ..topics import Topics, partition_of

Commit = Callable[[Sequence[Outgoing]], Awaitable[list[Origin]]]
"""Writes records in one transaction."""
_PART_BYTES = 900_000
_BATCH = TypeAdapter(list[Decision])


class Log(Protocol):
    """Kafka."""

    topics: Topics
    partitions: int
    """Of `commands`, and so of `decisions` and `ledgers`."""
    change_partitions: int

    def take(self, partition: int) -> AbstractAsyncContextManager[Commit]:
        """Fences the partition's last owner, and ends the transaction that it left open."""

    def read(self, topic: str, starts: dict[int, int]) -> AsyncIterator[Any]:
        """The committed records from these offsets of these partitions to the present end."""


class _KeptNote(Record):
    user_id: str
    note: Note


def _note_key(user_id: str, key: str) -> str:
    return NOTE + digest(user_id, key)


def _headers(change: Change) -> list[tuple[str, bytes]]:
    trace = [("traceparent", change.traceparent.encode())] if change.traceparent else []
    return [("content-type", CONTENT_TYPE.encode()), *trace]


class Journal:
    """It serves one owner, until that owner's first failure."""

    def __init__(self, log: Log, partition: int, commit: Commit, ledgers: Ledgers) -> None:
        self._log, self._partition, self._commit, self._ledgers = log, partition, commit, ledgers
        self._parts = self._end = 0
        self._latest, self._publishing, self._failed = ledgers.latest.get(partition), False, False

    @property
    def spent(self) -> bool:
        """A commit has failed, or another owner has written, which an idle one would not learn by committing."""
        return self._failed or (
            not self._publishing and self._ledgers.latest.get(self._partition) != self._latest
        )

    async def _committed(self, records: Sequence[Outgoing]) -> list[Origin]:
        if self._failed:
            raise Unavailable("the partition is being taken over")
        try:
            return await self._commit(records)
        except BaseException:
            self._failed = True  # nobody knows whether it committed until the partition is taken again
            raise

    def _record(self, topic: str, key: str, value: bytes | None) -> Outgoing:
        return Outgoing(self._log.topics[topic], key, value, (), self._partition)

    async def unfinished(self) -> list[Decision]:
        start = {self._partition: self._ledgers.done.get(self._partition, 0)}
        parts = [
            record async for record in self._log.read(self._log.topics["decisions"], start) if record.value
        ]
        if not parts:
            return []
        self._parts, self._end = len(parts), parts[-1].offset + 1
        try:
            return _BATCH.validate_json(b"".join(part.value for part in parts))
        except ValidationError:
            raise Unavailable("`decisions` holds more than one batch: another owner is at work") from None

    async def decide(self, decisions: list[Decision]) -> None:
        parts = enumerate(chunks(_BATCH.dump_json(decisions, exclude_none=True), _PART_BYTES))
        stored = await self._committed([self._record("decisions", str(n), bytes(part)) for n, part in parts])
        self._parts, self._end = len(stored), stored[-1].offset + 1

    async def publish(self, decisions: Sequence[Decision], layout: Layout | None = None) -> None:
        """Also marks the batch that was decided last as done."""
        records = [record for decision in decisions for record in self._records(decision)]
        if layout:
            records.append(self._record("ledgers", LAYOUT, encode(layout)))
        if self._parts:
            records += [self._record("decisions", str(n), None) for n in range(1, self._parts)]
            records.append(self._record("ledgers", DONE, str(self._end).encode()))
            self._parts = 0
        self._publishing = True
        stored = await self._committed(records)
        for record, origin in zip(records, stored, strict=True):
            if record.topic == self._log.topics["ledgers"]:
                self._ledgers.apply(self._partition, origin.offset, record.key, record.value)
                self._latest = origin.offset
        self._publishing = False

    def _records(self, decision: Decision) -> Iterator[Outgoing]:
        user_id, topic = decision.ledger.user_id, self._log.topics["changes"]
        partition = partition_of(user_id, self._log.change_partitions)
        for change in decision.changes:
            yield Outgoing(topic, change.subject, encode(change), _headers(change), partition)
        for key in decision.tombstones:
            yield Outgoing(topic, key, None, (), partition)
        for note in decision.notes:
            kept = encode(_KeptNote(user_id=user_id, note=note))
            yield self._record("ledgers", _note_key(user_id, note.key), kept)
        for key in sorted(set(decision.deleted).difference(decision.tombstones)):
            yield self._record("ledgers", _note_key(user_id, key), None)
        yield self._record(
            "ledgers", USER + user_id, decision.ledger.model_dump_json(exclude_defaults=True).encode()
        )


class History:
    """All that the log says of one partition's users."""

    def __init__(self, log: Log, partition: int) -> None:
        self._log, self._partition, self.fold = log, partition, Fold()
        alike = log.change_partitions == log.partitions
        self._changes = dict.fromkeys([partition] if alike else range(log.change_partitions), 0)
        self._notes = {partition: 0}

    @property
    def length(self) -> int:
        """No user has had more events than this."""
        return sum(self._changes.values())

    async def advance(self) -> None:
        async for record in self._log.read(self._log.topics["changes"], dict(self._changes)):
            self._add_change(record)
            self._changes[record.partition] = record.offset + 1
        async for record in self._log.read(self._log.topics["ledgers"], dict(self._notes)):
            if (key := record.key.decode()).startswith(NOTE):
                self._add_note(key, record.value)
            self._notes[record.partition] = record.offset + 1

    def _add_change(self, record: Any) -> None:
        if record.value is None:
            self.fold.bury(record.key.decode(errors="replace"))
            return
        try:
            change = Change.model_validate_json(record.value)
        except ValidationError:
            return  # it is not ours, and if ours is missing, the user's checksum says so
        if partition_of(change.data.user_id, self._log.partitions) == self._partition:
            self.fold.add(change)

    def _add_note(self, key: str, value: bytes | None) -> None:
        if value is None:
            self.fold.bury_note(key)
        else:
            kept = _KeptNote.model_validate_json(value)
            self.fold.add_note(key, kept.user_id, kept.note)
