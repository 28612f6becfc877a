"""Creates topics and reads their settings."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from ebbing.schemas import Misconfigured, Unavailable

from .connection import Connection, reaching_kafka, started
from .topics import Topics

_SHARING_PARTITIONS = [("commands", "commands.urgent"), ("hits", "reinforce-hits-changelog")]


@asynccontextmanager
async def _admin(connection: Connection) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**connection.options())
    await started(admin, admin.close)
    try:
        async with reaching_kafka(60):
            yield admin
    finally:
        await admin.close()


async def _partition_counts(admin: Any) -> dict[str, int]:
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}


async def create_topics(connection: Connection, topics: Topics, replication: int | None = None) -> None:
    """Create those that are missing. Raises `Unavailable` until the broker lists them all."""
    async with _admin(connection) as admin:
        counts = await _partition_counts(admin)
        if absent := set(topics.other_turn_topics) - counts.keys() - topics.specs().keys():
            raise Misconfigured(
                f"EBBING_TURN_TOPICS names topics that do not exist: {', '.join(sorted(absent))}"
            )
        if missing := {name: spec for name, spec in topics.specs().items() if name not in counts}:
            copies = replication or min(3, len((await admin.describe_cluster())["brokers"]))
            in_sync = {"min.insync.replicas": str(max(1, copies - 1))}
            new = [
                NewTopic(n, s.partitions, copies, topic_configs=s.config | in_sync)
                for n, s in missing.items()
            ]
            for name, code, *message in (await admin.create_topics(new)).topic_errors:
                if code not in (0, TopicAlreadyExistsError.errno):
                    raise Misconfigured(f"cannot create {name}: {for_code(code).__name__} {message}")
            raise Unavailable("waiting for the new topics")
    for one, other in _SHARING_PARTITIONS:
        if counts[topics[one]] != counts[topics[other]]:
            raise Misconfigured(f"{topics[one]} and {topics[other]} must have the same number of partitions")


async def topic_names(connection: Connection) -> set[str]:
    async with _admin(connection) as admin:
        return set(await _partition_counts(admin))


async def topic_configs(connection: Connection, names: Iterable[str]) -> dict[str, dict[str, str]]:
    async with _admin(connection) as admin:
        responses = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        )
    return {
        name: {entry[0]: entry[1] for entry in entries}
        for response in responses
        for _code, _message, _kind, name, entries in response.resources
    }
