"""`ebbing doctor`: checks each dependency, changes nothing, and names the fix."""

import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from ebbing.agents import wall_clock
from ebbing.schemas import EbbingError, Misconfigured
from ebbing.stores import FILE_NAME, FolderInUse, SQLiteStore, check_embedder
from ebbing.streams import (
    check_partitions,
    duration,
    group_sizes,
    partition_counts,
    topic_configs,
    topic_drift,
    was_repartitioned,
)

from ..connecting import connect
from ..existing_store import existing_database
from ..runtime.cluster.claims import ROLES
from ..settings import Settings
from ..wiring import Wiring
from .expired import FIX, expired_records
from .findings import Finding, Findings
from .store_check import StoreCheck

_IF_REPARTITIONED = (
    "`ebbing export` the users, import them under a new EBBING_TOPIC_PREFIX, and delete the old topics"
)
_IF_DOWN = {
    "server": "start `ebbing serve`, or check EBBING_URL",
    "embedder": "check OPENAI_BASE_URL, and that the endpoint is up",
    "extractor": "check OPENAI_BASE_URL, and that the endpoint is up",
    "kafka": "start Kafka, or check EBBING_KAFKA, EBBING_KAFKA_TLS and the broker's advertised listeners",
    "weaviate": "start Weaviate, or check EBBING_WEAVIATE",
    "weaviate grpc": "check EBBING_WEAVIATE_GRPC_PORT and EBBING_WEAVIATE_GRPC_HOST",
}


def _fault(check: str, error: EbbingError) -> Finding:
    """A `Misconfigured` names its own fix."""
    return Finding("fault", check, str(error), _IF_DOWN.get(check) if error.retryable else None)


async def examine(data: Path | None = None) -> Findings:
    """A check that depends on one that has failed is left out."""
    async with AsyncExitStack() as stack:
        check = "settings"
        try:
            settings = Settings.load(data=data)
            for finding in _settings(settings):
                yield finding
            check = "profile"
            doctor = _Doctor(settings, stack)
            yield Finding("ok", check, settings.profile)
        except EbbingError as error:
            yield _fault(check, error)
            return
        async for finding in doctor.examine():
            yield finding


def _settings(settings: Settings) -> list[Finding]:
    mode = "over HTTP" if settings.url else "cluster runtime" if settings.kafka else "embedded runtime"
    known = {
        f"EBBING_{name.upper()}"
        for name, field in Settings.model_fields.items()
        if not field.validation_alias
    }
    unknown = sorted(name for name in os.environ if name.startswith("EBBING_") and name not in known)
    notes = [
        Finding("note", "settings", f"{name} is not a setting", "check its spelling") for name in unknown
    ]
    return [Finding("ok", "settings", mode), *notes]


class _Doctor:
    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self._settings, self._stack, self._topics = settings, stack, settings.topics
        self._wiring = Wiring(settings, stack, wall_clock)
        self._embedder: str | None = None

    async def examine(self) -> Findings:
        chains: list[dict[str, Callable[[], Findings]]] = [
            {"embedder": self._check_embedder},
            {"extractor": self._extractor},
        ]
        if self._settings.url:
            chains = [{"server": self._server}]
        elif self._settings.kafka:
            store = StoreCheck(self._settings, self._stack)
            chains += [
                {
                    "kafka": self._kafka,
                    "topics": self._check_topics,
                    "workers": self._workers,
                    "retention": self._retention,
                },
                {
                    "weaviate": store.rest,
                    "weaviate grpc": store.grpc,
                    "store": lambda: store.contents(self._embedder),
                },
            ]
        else:
            chains += [{"data folder": self._folder}]
        for chain in chains:
            for check, findings in chain.items():
                try:
                    async for finding in findings():
                        yield finding
                except EbbingError as error:
                    yield _fault(check, error)
                    break

    async def _server(self) -> Findings:
        async with connect(self._settings) as client:
            await client.check()
        yield Finding(
            "ok", "server", "it answers queries; run `ebbing doctor` with its settings for the rest"
        )

    async def _check_embedder(self) -> Findings:
        self._embedder = self._wiring.embedder.name
        await self._wiring.embedder.check()
        yield Finding("ok", "embedder", self._embedder)

    async def _extractor(self) -> Findings:
        if not self._settings.extracts_locally:
            await self._wiring.extractor.check()
            yield Finding("ok", "extractor", self._wiring.extractor.name)
        else:
            yield Finding("ok", "extractor", "local; OPENAI_API_KEY or OPENAI_BASE_URL selects an LLM")

    async def _kafka(self) -> Findings:
        connection = self._settings.connection
        self._counts = await partition_counts(connection)
        yield Finding(
            "ok", "kafka", f"{', '.join(connection.servers)} ({connection.options()['security_protocol']})"
        )

    async def _check_topics(self) -> Findings:
        connection, topics = self._settings.connection, self._topics
        if missing := sorted(topics.specs().keys() - self._counts.keys()):
            yield Finding("fault", "topics", f"missing: {', '.join(missing)}", "`ebbing worker` creates them")
        found, unreadable = await topic_drift(connection, topics)
        for item in found:
            yield Finding(
                "note" if item.unchecked else "fault",
                "topics",
                str(item),
                item.command(connection.servers[0]),
            )
        for name in unreadable:
            yield Finding(
                "fault", "topics", f"cannot read the settings of {name}", "allow DescribeConfigs on it"
            )
        async for finding in self._turn_topics():
            yield finding
        if missing:
            return
        check_partitions(topics, self._counts)
        if await was_repartitioned(connection, topics):
            message = f"{topics['changes']} was given more partitions, so erased text can stay in it for ever"
            yield Finding("fault", "topics", message, _IF_REPARTITIONED)
        elif not (found or unreadable):
            yield Finding("ok", "topics", f"erased text leaves them within {topics.erasure_delay}")

    async def _turn_topics(self) -> Findings:
        for name in sorted(set(self._topics.other_turn_topics) - self._topics.specs().keys()):
            if name not in self._counts:
                yield Finding(
                    "fault", "topics", f"{name} does not exist", "create it, or mend EBBING_TURN_TOPICS"
                )
                continue
            config = (await topic_configs(self._settings.connection, [name]))[name]
            yield Finding("note", "topics", f"{name} is not ours, so an erasure receipt does not cover it")
            kept = duration(
                config.get("retention.ms", "-1") if "delete" in config.get("cleanup.policy", "") else "-1"
            )
            if kept.total_seconds() >= self._settings.outcome_retention_seconds:
                message = (
                    f"{name} may keep turns longer than their outcomes, so a replay could apply them twice"
                )
                yield Finding("note", "topics", message, "raise EBBING_OUTCOME_RETENTION_SECONDS")

    async def _workers(self) -> Findings:
        sizes = await group_sizes(self._settings.connection, [self._topics[role] for role in ROLES])
        if idle := [role for role in ROLES if not sizes[self._topics[role]]]:
            harm = "; without evict, erased text stays on idle partitions" if "evict" in idle else ""
            fix = " ".join(["ebbing worker", *(f"--role {role}" for role in idle)])
            yield Finding("fault", "workers", f"none runs {', '.join(idle)}{harm}", fix)
        else:
            yield Finding("ok", "workers", ", ".join(f"{sizes[self._topics[role]]} {role}" for role in ROLES))

    async def _retention(self) -> Findings:
        for message in await expired_records(self._settings.connection, self._topics):
            yield Finding("fault", "retention", message, FIX)

    async def _folder(self) -> Findings:
        folder, meta = self._settings.data.absolute(), None
        nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110, ASYNC240
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise Misconfigured(f"{nearest} is not a folder that we can write to: choose another with --data")
        if (folder / FILE_NAME).exists():
            try:
                database = existing_database(self._settings, self._stack)
            except FolderInUse:
                yield Finding("note", "data folder", f"{folder} is in use, so its store was not checked")
                return
            if not database.intact():
                raise Misconfigured(f"{folder / FILE_NAME} is damaged: restore it from a backup")
            meta = SQLiteStore(database, self._wiring.filing).meta
        yield Finding("ok", "data folder", str(folder))
        if not meta:
            yield Finding("ok", "store", "none yet; the first start creates it")
            return
        try:
            check_embedder(meta.embedder, self._embedder or meta.embedder)
            yield Finding("ok", "store", f"format {meta.format}, embedded with {meta.embedder}")
        except Misconfigured as error:
            yield _fault("store", error)
