"""Turns and requests, from when they are accepted until they have taken effect."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from ebbing.agents import metrics
from ebbing.schemas import Addressed, Origin, Turn
from ebbing.stores import Database

Queue = Literal["turns", "requests", "urgent"]
QUEUES: tuple[Queue, ...] = get_args(Queue)
_WINDOW_BYTES = 64 * 2**20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS inbox (
    offset INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, user_id TEXT NOT NULL,
    received TEXT NOT NULL, body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS inbox_by_queue ON inbox (queue, offset);
"""


def origin_at(offset: int) -> Origin:
    return Origin(topic="inbox", partition=0, offset=offset)


class Entry(NamedTuple):
    offset: int
    queue: Queue
    user_id: str
    received: str
    body: str

    @property
    def size(self) -> int:
        return 3 * len(self.body) + 2_500


class Inbox:
    def __init__(self, database: Database) -> None:
        self._db = database
        database.define(_SCHEMA)
        self._taken_to = dict.fromkeys(QUEUES, 0)
        self._bytes_out: Counter[Queue] = Counter()
        for queue in QUEUES:
            ((waiting,),) = database.query("SELECT count(*) FROM inbox WHERE queue = ?", queue)
            metrics.LAG.labels(queue).set(waiting)

    def accept(self, queue: Queue, records: Sequence[Turn | Addressed], now: datetime) -> list[int]:
        sql = "INSERT INTO inbox (queue, user_id, received, body) VALUES (?, ?, ?, ?)"
        with self._db.transaction(sync=True) as connection:
            offsets = [
                connection.execute(
                    sql, (queue, record.user_id, now.isoformat(), record.model_dump_json())
                ).lastrowid
                for record in records
            ]
        metrics.LAG.labels(queue).inc(len(records))
        return [offset or 0 for offset in offsets]

    def take(self, queue: Queue) -> Iterator[Entry]:
        """The next entries, for as long as those that are out fit in the window."""
        sql = "SELECT * FROM inbox WHERE queue = ? AND offset > ? ORDER BY offset LIMIT 100"
        while self._bytes_out[queue] < _WINDOW_BYTES and (
            rows := self._db.query(sql, queue, self._taken_to[queue])
        ):
            for entry in map(Entry._make, rows):
                self._taken_to[queue] = entry.offset
                self._bytes_out[queue] += entry.size
                yield entry

    def finish(self, entries: Sequence[Entry]) -> None:
        offsets = json.dumps([entry.offset for entry in entries])
        self._db.query("DELETE FROM inbox WHERE offset IN (SELECT value FROM json_each(?))", offsets)
        for entry in entries:
            self._bytes_out[entry.queue] -= entry.size
            metrics.LAG.labels(entry.queue).dec()

    def redact(self, user_id: str, before: int) -> None:
        """An erase has overtaken these. They stay, without their text, so that each still gets an outcome."""
        self._db.query(
            """UPDATE inbox SET body = CASE queue
                WHEN 'turns' THEN json_set(body, '$.content', '', '$.name', NULL, '$.metadata', NULL)
                ELSE json_object('op', 'correct', 'user_id', user_id, 'memory_id', '-', 'fact', '-') END
            WHERE user_id = ? AND offset < ? AND queue != 'urgent'""",
            user_id,
            before,
        )
