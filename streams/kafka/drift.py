"""Finds the topic settings that would break erasure, the audit window or a rebuild."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from ..topics import Topics

_ERASURE = "erased text can outlast its receipt"
_AUDIT = "events can go before the audit window ends"
_EARLY = "records can go before they are read"
_FUTURE = "one future-dated record keeps erased text on disk"
_LOSS = "it cannot be trusted to rebuild the store"


@dataclass(frozen=True)
class Drift:
    topic: str
    setting: str
    found: str | None
    """None if the broker does not describe the setting."""
    wanted: str
    harm: str
    fatal: bool = False

    @property
    def unchecked(self) -> bool:
        return self.found is None

    def __str__(self) -> str:
        if self.unchecked:
            return (
                f"Kafka describes no {self.setting} for {self.topic}, so we cannot rule out that {self.harm}"
            )
        return f"{self.topic} has {self.setting}={self.found}, so {self.harm}"

    def command(self, server: str) -> str:
        if self.unchecked:
            return f"check that the broker behaves as with {self.setting}={self.wanted}"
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
    for rule in _rules(topics, specs.get(name, specs[topics["replies"]]).config):
        if (found := config.get(rule.setting)) is None:
            yield Drift(name, rule.setting, None, rule.wanted, rule.harm)
        elif not rule.holds(found):
            yield Drift(name, rule.setting, found, rule.wanted, rule.harm, rule.fatal)


def summarised(drifts: Iterable[Drift]) -> list[Drift]:
    """A broker that lacks a setting lacks it on every topic, and once is enough to say so."""
    merged: dict[object, Drift] = {}
    for item in drifts:
        first = merged.get(key := (item.setting, item.harm) if item.unchecked else item)
        merged[key] = replace(first, topic=f"{first.topic}, {item.topic}") if first else item
    return list(merged.values())


class _Rule(NamedTuple):
    setting: str
    wanted: str
    harm: str
    holds: Callable[[str], bool]
    fatal: bool = False


def _rules(topics: Topics, spec: Mapping[str, str]) -> Iterator[_Rule]:
    policy = spec["cleanup.policy"]
    compacted = policy == "compact"
    harm = _LOSS if compacted else "records can go unread, or erased text can outlast its receipt"
    yield _Rule("cleanup.policy", policy, harm, lambda found: _words(found) == _words(policy), compacted)
    if stamps := spec.get("message.timestamp.type"):
        yield _Rule("message.timestamp.type", stamps, _FUTURE, lambda found: found == stamps)
    allowed = {"segment.ms": topics.segment, "max.compaction.lag.ms": timedelta(0)}
    if not compacted:
        allowed["retention.ms"] = topics.retention
    for key, limit in allowed.items():
        if key in spec:
            yield _at_most(key, spec[key], max(limit, duration(spec[key])))
    for key in ("min.compaction.lag.ms", "delete.retention.ms"):
        if key in spec:
            yield _at_least(key, spec[key], _AUDIT if duration(spec[key]) == topics.audit_window else _EARLY)
    half = str(int(topics.broker_delay.total_seconds() * 500))
    yield _at_most("file.delete.delay.ms", half, topics.broker_delay)


def _words(policy: str) -> set[str]:
    return set(policy.replace(",", " ").split())


def _at_most(setting: str, wanted: str, limit: timedelta) -> _Rule:
    return _Rule(setting, wanted, _ERASURE, lambda found: duration(found) <= limit)


def _at_least(setting: str, wanted: str, harm: str) -> _Rule:
    return _Rule(setting, wanted, harm, lambda found: duration(found) >= duration(wanted))
