"""Creates topics, and reads their settings and the state of consumer groups."""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from ebbing.schemas import Misconfigured, Offsets, Unavailable

from ..topics import Topics, partition_of
from .connection import Connection, reaching_kafka, started
from .drift import Drift, drift
from .logs import changes_in
from .reader import Reader

log = logging.getLogger("ebbing")
_OLDEST_EVENTS = 2_000
_SHARING_PARTITIONS = [
    *(("commands", name) for name in ("commands.urgent", "decisions", "ledgers")),
    ("hits", "reinforce-hits-changelog"),
]


@asynccontextmanager
async def administering(connection: Connection) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**connection.options())
    await started(admin, admin.close, connection)
    try:
        async with reaching_kafka(60):
            yield admin
    finally:
        await admin.close()


async def _partition_counts(admin: Any) -> dict[str, int]:
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}


async def create_topics(connection: Connection, topics: Topics, replication: int | None = None) -> None:
    """Create those that are missing. Raises `Unavailable` until the broker lists them all."""
    async with administering(connection) as admin:
        counts = await _partition_counts(admin)
        if absent := set(topics.other_turn_topics) - counts.keys() - topics.specs().keys():
            raise Misconfigured(
                f"EBBING_TURN_TOPICS names topics that do not exist: {', '.join(sorted(absent))}"
            )
        if missing := {name: spec for name, spec in topics.specs().items() if name not in counts}:
            brokers = len((await admin.describe_cluster())["brokers"])
            if (copies := replication or min(3, brokers)) > brokers:
                raise Misconfigured(f"EBBING_REPLICATION is {copies}, but Kafka has {brokers} broker(s) up")
            in_sync = {"min.insync.replicas": str(max(1, copies - 1))}
            new = [
                NewTopic(n, s.partitions, copies, topic_configs=s.config | in_sync)
                for n, s in missing.items()
            ]
            for name, code, *message in (await admin.create_topics(new)).topic_errors:
                if code not in (0, TopicAlreadyExistsError.errno):
                    raise Misconfigured(f"cannot create {name}: {for_code(code).__name__} {message}")
            raise Unavailable("waiting for the new topics")
    check_partitions(topics, counts)


def check_partitions(topics: Topics, counts: Mapping[str, int]) -> None:
    for one, other in _SHARING_PARTITIONS:
        if counts[topics[one]] != counts[topics[other]]:
            raise Misconfigured(f"{topics[one]} and {topics[other]} must have the same number of partitions")


async def partition_counts(connection: Connection) -> dict[str, int]:
    async with administering(connection) as admin:
        return await _partition_counts(admin)


async def topic_names(connection: Connection) -> set[str]:
    return set(await partition_counts(connection))


async def topic_configs(connection: Connection, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """A topic whose settings we may not read has none."""
    async with administering(connection) as admin:
        responses = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        )
    return {
        name: {entry[0]: entry[1] for entry in entries}
        for response in responses
        for _code, _message, _kind, name, entries in response.resources
    }


async def topic_drift(connection: Connection, topics: Topics) -> tuple[list[Drift], list[str]]:
    """What is wrong with our topics, whoever created them, and the topics whose settings cannot be read."""
    specs = topics.specs()
    names = sorted(
        name for name in await topic_names(connection) if name in specs or topics.allows_reply(name)
    )
    configs = await topic_configs(connection, names) if names else {}
    found = [item for name in names if configs[name] for item in drift(topics, name, configs[name])]
    return found, [name for name in names if not configs[name]]


async def was_repartitioned(connection: Connection, topics: Topics) -> bool:
    """Kafka keeps no history of a topic's size, but old events then lie where new ones no longer go."""
    async with Reader(connection) as reader:
        partitions, ends = (
            await reader.partitions(topics["changes"]),
            await reader.end_offsets(topics["changes"]),
        )
        for place in partitions:
            reader.seek_ranges({place: range(ends.get(f"{place.topic}:{place.partition}", 0))})
            seen = 0
            async for change in changes_in(reader.to_end()):
                if partition_of(change.data.user_id, len(partitions)) != place.partition:
                    return True
                if (seen := seen + 1) == _OLDEST_EVENTS:
                    break
    return False


async def check_topics(connection: Connection, topics: Topics) -> None:
    """Refuse a setting that would lose data, and warn of the rest."""
    found, unreadable = await topic_drift(connection, topics)
    for item in found:
        message = f"{item}: {item.command(connection.servers[0])}"
        if item.fatal:
            raise Misconfigured(message)
        log.warning("%s", message)
    if unreadable:
        log.warning("cannot check the settings of %s: allow DescribeConfigs", ", ".join(unreadable))


async def group_sizes(connection: Connection, groups: Iterable[str]) -> dict[str, int]:
    """How many live members each has. One that was killed counts until its session times out."""
    sizes = {}
    async with administering(connection) as admin:
        # One at a time: aiokafka decodes this answer with an older schema, and misreads any second group.
        for name in groups:
            (response,) = await admin.describe_consumer_groups([name])
            for group in response.to_object()["groups"]:
                if group["error_code"]:
                    raise for_code(group["error_code"])(group["group"])
                sizes[group["group"]] = len(group["members"])
    return sizes


async def committed_offsets(connection: Connection, group: str) -> Offsets:
    async with administering(connection) as admin:
        commits = await admin.list_consumer_group_offsets(group)
    return {f"{place.topic}:{place.partition}": commit.offset for place, commit in commits.items()}
