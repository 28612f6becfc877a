"""Creates topics, and reads their settings and the state of consumer groups."""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import IncompatibleBrokerVersion, for_code

from ebbing.schemas import Misconfigured, Offsets, Unavailable

from ..topics import Topics, partition_of
from .connection import Connection, diagnose, reaching_kafka, started
from .creation import create_all
from .drift import Drift, drift, summarised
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
    except Unavailable as error:
        if error.__cause__:
            # The address that we were given works, but those that the brokers advertise may not.
            await diagnose(connection, [(node.host, node.port) for node in admin._client.cluster.brokers()])
        raise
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
            for one, other in _SHARING_PARTITIONS:
                if topics[other] in missing and topics[one] in counts:
                    missing[topics[other]] = replace(missing[topics[other]], partitions=counts[topics[one]])
            await create_all(admin, missing, copies)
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
    """A topic whose settings we may not read has none, as has any on a broker that describes no settings."""
    configs: dict[str, dict[str, str]] = {name: {} for name in names}
    async with administering(connection) as admin:
        with suppress(IncompatibleBrokerVersion):
            asked = [ConfigResource(ConfigResourceType.TOPIC, name) for name in configs]
            for response in await admin.describe_configs(asked):
                for _code, _message, _kind, name, entries in response.resources:
                    configs[name] = {key: value for key, value, *_ in entries if value is not None}
    return configs


async def topic_drift(connection: Connection, topics: Topics) -> tuple[list[Drift], list[str]]:
    """What is wrong with our topics, whoever created them, and the topics whose settings cannot be read."""
    specs = topics.specs()
    names = sorted(
        name for name in await topic_names(connection) if name in specs or topics.allows_reply(name)
    )
    configs = await topic_configs(connection, names) if names else {}
    found = [item for name in names if configs[name] for item in drift(topics, name, configs[name])]
    return summarised(found), [name for name in names if not configs[name]]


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
