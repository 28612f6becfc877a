"""Creates a topic with as many of its settings as the broker takes."""

import logging
from collections.abc import Mapping
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    for_code,
)

from ebbing.schemas import Misconfigured

from ..topics import Spec

log = logging.getLogger("ebbing")
_POLICY = "cleanup.policy"
_REFUSALS = (InvalidConfigurationError, InvalidRequestError, PolicyViolationError)


async def create_all(admin: Any, specs: Mapping[str, Spec], copies: int) -> None:
    in_sync = {"min.insync.replicas": str(max(1, copies - 1))}
    new = {n: NewTopic(n, s.partitions, copies, topic_configs=s.config | in_sync) for n, s in specs.items()}
    for name, refusal in (await _refusals(admin, list(new.values()))).items():
        await _create_with_less(admin, new[name], refusal)


async def _refusals(admin: Any, topics: list[Any], *, validate_only: bool = False) -> dict[str, str]:
    """The broker's reason for each topic whose settings it may have objected to. Other errors are raised."""
    refusals = {}
    for name, code, *message in (await admin.create_topics(topics, validate_only=validate_only)).topic_errors:
        kind = for_code(code)
        reason = ": ".join(filter(None, [kind.__name__, *message]))
        if kind in _REFUSALS:
            refusals[name] = reason
        elif kind.retriable:
            raise kind(name)
        elif code not in (0, TopicAlreadyExistsError.errno):
            raise Misconfigured(f"cannot create {name}: {reason}")
    return refusals


async def _create_with_less(admin: Any, topic: Any, refusal: str) -> None:
    """Brokers word their refusals as they like, so each setting is tried alone, in a dry run."""
    name, wanted = topic.name, topic.topic_configs

    async def refused(config: dict[str, str], *, validate_only: bool = False) -> str | None:
        fewer = NewTopic(name, topic.num_partitions, topic.replication_factor, topic_configs=config)
        return (await _refusals(admin, [fewer], validate_only=validate_only)).get(name)

    policy, compacted = {_POLICY: wanted[_POLICY]}, wanted[_POLICY] == "compact"
    taken = {
        key: value for key, value in wanted.items() if not await refused({key: value}, validate_only=True)
    }
    # Not every broker checks a dry run. Without its policy, a compacted topic would lose records.
    for config in [taken | policy, policy] if compacted else [taken, policy, {}]:
        if not (last := await refused(config)):
            left_out = ", ".join(f"{key}={value}" for key, value in wanted.items() if key not in config)
            log.warning("created %s without %s, which Kafka refused (%s)", name, left_out, refusal)
            return
    advice = ". It must have cleanup.policy=compact: create it with the broker's own tools" * compacted
    raise Misconfigured(f"cannot create {name}: {last}{advice}")
