"""Our topics, and the settings on which the promises about audit and erasure rest."""

from dataclasses import dataclass
from datetime import timedelta

from aiokafka.partitioner import murmur2

from ebbing.schemas import MAX_RECORD_BYTES

ORIGIN_HEADER = "ebbing-origin"
"""On a retried dead letter: where it was first accepted, as JSON."""
_AUDIT_SETTINGS = ("min.compaction.lag.ms", "delete.retention.ms")


@dataclass(frozen=True)
class Spec:
    partitions: int
    config: dict[str, str]


def _ms(duration: timedelta) -> str:
    return str(int(duration.total_seconds() * 1000))


def partition_of(key: str, partitions: int) -> int:
    """As Kafka's default partitioner places this key."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions


@dataclass(frozen=True)
class Topics:
    prefix: str = "ebbing."
    other_turn_topics: tuple[str, ...] = ()
    partitions: int = 12
    reply_partitions: int = 24
    retention: timedelta = timedelta(days=7)
    audit_window: timedelta = timedelta(days=7)
    erasure_target: timedelta = timedelta(days=14)
    broker_delay: timedelta = timedelta(minutes=15)
    """How long the broker takes to notice and delete what is due."""

    def __getitem__(self, name: str) -> str:
        return self.prefix + name

    @property
    def turn_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self["turns"], *self.other_turn_topics)))

    @property
    def hit_table(self) -> str:
        """Faust names a changelog after its app and table."""
        return self["reinforce-hits-changelog"]

    @property
    def segment(self) -> timedelta:
        """Only a closed segment is compacted or deleted, and only a write closes one."""
        return min(self.retention, self.erasure_target) / 14

    @property
    def erasure_delay(self) -> timedelta:
        """A tombstone's segment closes at the first keep-alive after `segment`, and then has its lag to run."""
        return max(self.retention, self.erasure_target) + 2 * self.segment + self.broker_delay

    @property
    def rewrite_after(self) -> timedelta:
        """Weaviate's rewrite begins this long after an erase, and has the rest of the delay to finish."""
        return self.erasure_target / 2

    def allows_reply(self, topic: str) -> bool:
        fixed = (self["replies"], self["queries.reply"], self["requests.reply"])
        return topic in fixed or topic.startswith(self["replies."])

    def _kept_for(self, retention: timedelta) -> dict[str, str]:
        return {
            "cleanup.policy": "delete",
            "retention.ms": _ms(retention),
            "segment.ms": _ms(min(self.segment, retention)),
            # One future-dated record would block retention and compaction.
            "message.timestamp.type": "LogAppendTime",
            "max.message.bytes": str(MAX_RECORD_BYTES),
        }

    def specs(self) -> dict[str, Spec]:
        work = self._kept_for(self.retention)
        passing = self._kept_for(min(self.retention, timedelta(hours=1)))
        compacted = work | {
            "cleanup.policy": "compact",
            "retention.ms": "-1",
            "min.compaction.lag.ms": _ms(self.audit_window),
            "max.compaction.lag.ms": _ms(self.erasure_target),
            "delete.retention.ms": _ms(self.audit_window),
        }
        # These need only their latest records, and `ledgers` is read whole at every start.
        latest = {key: value for key, value in compacted.items() if key not in _AUDIT_SETTINGS}
        latest["segment.ms"] = _ms(min(self.segment, timedelta(hours=1)))
        counts = self._kept_for(min(self.retention, timedelta(days=1)))
        specs = {
            **dict.fromkeys(
                ["turns", "requests", "commands", "commands.urgent"], Spec(self.partitions, work)
            ),
            **dict.fromkeys(
                ["replies", "queries.reply", "requests.reply"], Spec(self.reply_partitions, passing)
            ),
            "queries": Spec(self.partitions, passing),
            "changes": Spec(self.partitions, compacted),
            **dict.fromkeys(["decisions", "ledgers"], Spec(self.partitions, latest)),
            "dead-letters": Spec(1, work),
            "hits": Spec(self.partitions, counts),
            "reinforce-hits-changelog": Spec(self.partitions, counts | {"cleanup.policy": "compact,delete"}),
            "ticks": Spec(1, passing),
        }
        return {self[name]: spec for name, spec in specs.items()}
