"""Keeps an exact copy of Ebbing's store in SQLite, from the `changes` topic alone.

python auditor.py audit.db
sqlite3 audit.db "SELECT user_id, memory ->> 'fact' FROM memories"
"""

import argparse
import json
import os
import sqlite3
import time
from contextlib import closing, suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

SCHEMA = """
PRAGMA secure_delete = ON;
-- A removed memory leaves its id and seq, so that an older event delivered again cannot bring it back.
CREATE TABLE IF NOT EXISTS states (user_id TEXT, id TEXT, seq INT, memory TEXT, PRIMARY KEY (user_id, id));
CREATE INDEX IF NOT EXISTS states_by_id ON states (id);
CREATE TABLE IF NOT EXISTS erasures (user_id TEXT PRIMARY KEY, seq INT);
CREATE TABLE IF NOT EXISTS positions (partition INT PRIMARY KEY, next_offset INT);
CREATE TABLE IF NOT EXISTS freshness AS SELECT 0.0 AS caught_up_at;
CREATE VIEW IF NOT EXISTS memories AS SELECT * FROM states WHERE memory IS NOT NULL;
"""
# seq is compared for each memory: compaction can leave a user's events out of order.
PUT = """
INSERT INTO states SELECT :user_id, :memory_id, :seq, :memory
WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE user_id = :user_id AND seq > :seq)
ON CONFLICT DO UPDATE SET seq = excluded.seq, memory = excluded.memory WHERE excluded.seq > seq
"""
MARK_ERASED = "INSERT INTO erasures VALUES (:user_id, :seq) ON CONFLICT DO UPDATE SET seq = max(seq, :seq)"
# An erasure can be published again after the user has returned, so it takes only what is older.
ERASE = "DELETE FROM states WHERE user_id = :user_id AND seq < :seq"


class Copy:
    def __init__(self, path: str, audit_window: float = 7 * 86_400) -> None:
        self.db, self._audit_window = sqlite3.connect(path), audit_window
        self.db.executescript(SCHEMA)

    def apply(self, event: dict) -> None:
        data = event["data"]
        if event["type"] == "ebbing.user.erased":
            self.db.execute(MARK_ERASED, data)
            self.db.execute(ERASE, data)
        elif event["type"].startswith("ebbing.memory."):
            self.db.execute(PUT, data | {"memory": json.dumps(data["memory"]) if "memory" in data else None})

    def tombstone(self, key: str, written_at: float) -> None:
        """Past the audit window, compaction can take the event before it while we are still catching up."""
        if time.time() - written_at > self._audit_window:
            self.db.execute("UPDATE states SET memory = NULL WHERE id = ?", [key])

    def _resume(self) -> dict[int, int]:
        """After the audit window a removal leaves no trace, so a copy that old starts again."""
        (caught_up_at,) = self.db.execute("SELECT caught_up_at FROM freshness").fetchone()
        if time.time() - caught_up_at > self._audit_window:
            with self.db:
                self.db.execute("DELETE FROM states")
                self.db.execute("DELETE FROM positions")
        return dict(self.db.execute("SELECT * FROM positions"))

    def catch_up(self, consumer: Consumer, topic: str) -> None:
        """Read each partition to its end. Offsets are committed with the rows, so a crash loses nothing."""
        started, positions = time.time(), self._resume()
        metadata = consumer.list_topics(topic, timeout=30).topics[topic]
        if metadata.error:
            raise KafkaException(metadata.error)
        behind = set(metadata.partitions)
        consumer.assign([TopicPartition(topic, p, positions.get(p, OFFSET_BEGINNING)) for p in behind])
        while behind:
            with self.db:
                for record in consumer.consume(500, timeout=0.1):
                    if not record.error():
                        self._take(record)
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        behind.discard(record.partition())
                    else:
                        raise KafkaException(record.error())
        consumer.unassign()
        with self.db:
            self.db.execute("UPDATE freshness SET caught_up_at = ?", [started])

    def _take(self, record) -> None:
        if record.value() is None:
            self.tombstone(record.key().decode(), record.timestamp()[1] / 1000)
        else:
            self.apply(json.loads(record.value()))
        self.db.execute("REPLACE INTO positions VALUES (?, ?)", [record.partition(), record.offset() + 1])


def connect(brokers: str) -> Consumer:
    return Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "auditor",  # the library wants one; it is never joined
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 50,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("database")
    parser.add_argument("--once", action="store_true", help="stop at the end of the topic")
    arguments = parser.parse_args()
    topic = os.environ.get("EBBING_TOPIC_PREFIX", "ebbing.") + "changes"
    copy = Copy(arguments.database, float(os.environ.get("EBBING_AUDIT_WINDOW_SECONDS", 7 * 86_400)))
    with closing(connect(os.environ.get("EBBING_KAFKA", "localhost:9092"))) as consumer:
        copy.catch_up(consumer, topic)
        while not arguments.once:
            time.sleep(1)
            copy.catch_up(consumer, topic)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
