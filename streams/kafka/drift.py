"""Finds the topic settings that would break erasure, the audit window or a rebuild."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from ..topics import Topics

_ERASURE = "erased text can outlast its receipt"
_AUDIT = "events can go before the audit window ends"


@dataclass(frozen=True)
class Drift:
    topic: str
    setting: str
    found: str
    wanted: str
    harm: str
    fatal: bool = False

    def __str__(self) -> str:
        return f"{self.topic} has {self.setting}={self.found}, so {self.harm}"

    def command(self, server: str) -> str:
        value = f"[{self.wanted}]" if "," in self.wanted else self.wanted
        return (
            f"kafka-configs.sh --bootstrap-server {server} --alter --entity-type topics "
            f"--entity-name {self.topic} --add-config '{self.setting}={value}'"
        )


def duration(milliseconds: str) -> timedelta:
    """Kafka writes "for ever" as -1, or as the largest long."""
    return timedelta(milliseconds=int(milliseconds)) if 0 <= int(milliseconds) < 2**53 else timedelta.max


def drift(topics: Topics, name: str, config: Mapping[str, str]) -> Iterator[Drift]:
    """Settings may differ from ours for as long as the promises hold. Any other name is a reply topic's."""
    specs = topics.specs()
    wanted = specs.get(name, specs[topics["replies"]]).config
    is_changes = name == topics["changes"]

    def found(setting: str, harm: str, fatal: bool = False) -> Drift:
        return Drift(name, setting, config[setting], wanted[setting], harm, fatal)

    policy = set(config["cleanup.policy"].replace(",", " ").split())
    if policy != set(wanted["cleanup.policy"].split(",")):
        if is_changes:
            yield found("cleanup.policy", "it cannot be trusted to rebuild the store", fatal=True)
        else:
            yield found("cleanup.policy", "records can go unread" if "delete" in policy else _ERASURE)
    if config["message.timestamp.type"] != wanted["message.timestamp.type"]:
        yield found("message.timestamp.type", "one future-dated record keeps erased text on disk")
    at_most, at_least = {"segment.ms": topics.segment}, []
    if is_changes:
        at_most["max.compaction.lag.ms"] = topics.erasure_target
        at_least = ["min.compaction.lag.ms", "delete.retention.ms"]
    else:
        at_most["retention.ms"] = topics.retention
    yield from (found(key, _ERASURE) for key, limit in at_most.items() if duration(config[key]) > limit)
    yield from (found(key, _AUDIT) for key in at_least if int(config[key]) < int(wanted[key]))
    if duration(delay := config["file.delete.delay.ms"]) > topics.broker_delay:
        half = str(int(topics.broker_delay.total_seconds() * 500))
        yield Drift(name, "file.delete.delay.ms", delay, half, _ERASURE)
