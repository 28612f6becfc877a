"""Builds the models, the store and the agents from settings, for both runtimes."""

import logging
import pkgutil
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import cached_property
from typing import Any

from typing_extensions import get_protocol_members

from ebbing import models, stores
from ebbing.agents import (
    Clock,
    Consolidate,
    Evict,
    Extract,
    KnownMemories,
    Outbox,
    Recall,
    WorkingSets,
    WriteRules,
    patiently,
    reembed_other_languages,
)
from ebbing.models import Embedder, Extractor
from ebbing.schemas import Misconfigured, Unavailable
from ebbing.stores import Meta, Repository, Store

from .profiles.loading import load_profile
from .settings import Settings, reveal

log = logging.getLogger("ebbing")


def weaviate_store(settings: Settings, suffix: str = "") -> "stores.WeaviateStore":
    if not settings.weaviate:
        raise Misconfigured("this needs Weaviate: set EBBING_WEAVIATE to its URL")
    return stores.WeaviateStore(
        settings.weaviate,
        settings.collection + suffix,
        grpc_port=settings.weaviate_grpc_port,
        grpc_host=settings.weaviate_grpc_host,
        api_key=reveal(settings.weaviate_api_key),
        replication=settings.weaviate_replication,
    )


def _plugged_in(setting: str, given: Any, protocol: type) -> Any:
    """An object, or a class to call without arguments, or the import path of either."""
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
        model = found() if isinstance(found, type) else found
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise Misconfigured(f"{setting}: cannot load {given!r}: {error}") from error
    if missing := sorted(name for name in get_protocol_members(protocol) if not hasattr(model, name)):
        raise Misconfigured(
            f"{setting}: {type(model).__name__} lacks {', '.join(missing)}: see ebbing.{protocol.__name__}"
        )
    return model


class Wiring:
    """Each part is built when first needed, so a role loads only what it uses. `stack` closes them."""

    def __init__(
        self, settings: Settings, stack: AsyncExitStack, clock: Clock, *, for_queries: bool = False
    ) -> None:
        self._settings, self._stack, self._clock = settings, stack, clock
        self._for_queries = for_queries
        self.profile = load_profile(settings.profile)

    @cached_property
    def embedder(self) -> Embedder:
        settings = self._settings
        embedder: Embedder
        if settings.embedder:
            embedder = _plugged_in("EBBING_EMBEDDER", settings.embedder, Embedder)
        elif not settings.embedding_model:
            embedder = self._minilm()
        elif settings.uses_llm:
            key = reveal(settings.openai_api_key)
            embedder = models.OpenAIEmbedder(settings.embedding_model, key, settings.openai_base_url)
        else:
            raise Misconfigured("EBBING_EMBEDDING_MODEL needs OPENAI_API_KEY or OPENAI_BASE_URL")
        self._stack.push_async_callback(embedder.close)
        return embedder

    @cached_property
    def extractor(self) -> Extractor:
        settings = self._settings
        extractor: Extractor
        if settings.extractor:
            extractor = _plugged_in("EBBING_EXTRACTOR", settings.extractor, Extractor)
        elif settings.uses_llm:
            extractor = models.LLMExtractor(
                self.profile,
                model=settings.llm_model,
                api_key=reveal(settings.openai_api_key),
                base_url=settings.openai_base_url,
                max_in_flight=settings.llm_concurrency,
                timeout=settings.llm_timeout_seconds,
                second_opinion=self._local() if isinstance(self.embedder, models.MiniLM) else None,
            )
        else:
            extractor = self._local()
        self._stack.push_async_callback(extractor.close)
        return extractor

    def _local(self) -> "models.LocalExtractor":
        """Its weights were learned on MiniLM's vectors, whichever embedder the store uses."""
        reader = self.embedder
        if not isinstance(reader, models.MiniLM):
            reader = self._minilm()
            self._stack.push_async_callback(reader.close)
        return models.LocalExtractor(reader, self.profile)

    def _minilm(self) -> "models.MiniLM":
        settings = self._settings
        others = (
            models.Multilingual(settings.multilingual_model_dir) if settings.reads_other_languages else None
        )
        return models.MiniLM(settings.model_dir, for_queries=self._for_queries, others=others)

    async def check_models(self, *, extractor: bool) -> None:
        """A bad key or model name stops the start. An outage does not: recall and erasure must still work."""
        try:
            await self.embedder.check()
            if extractor:
                log.info("extractor: %s; embeddings: %s", self.extractor.name, self.embedder.name)
                await self.extractor.check()
        except Unavailable as error:
            log.warning("turns will wait for the model: %s", error)

    def repository(self, store: Store, meta: Meta) -> Repository:
        retention = timedelta(seconds=self._settings.outcome_retention_seconds)
        return Repository(store, self.profile, retention, meta.seq_floor)

    def extract(self, repository: Repository, outbox: Outbox) -> Extract:
        known = None
        if self.extractor.reads_memories:
            cache = WorkingSets(repository, self.profile, int(self._settings.cache_mb * 2**20) // 4)
            self._stack.push_async_callback(cache.loads.stop)
            known = KnownMemories(cache, self.embedder, self._clock)
        return Extract(self.extractor, known, repository, outbox, self.profile, self._clock)

    def consolidate(self, repository: Repository, outbox: Outbox) -> Consolidate:
        settings = self._settings
        rules = WriteRules(
            profile=self.profile,
            reconciliation=settings.reconciliation,
            source=settings.source,
            erasure_delay=settings.topics.erasure_delay if settings.kafka else timedelta(0),
        )
        agent = Consolidate(self.extractor, self.embedder, repository, outbox, rules, self._clock)
        self._stack.push_async_callback(agent.committer.commits.stop, 2)
        return agent

    def recall(self, repository: Repository) -> Recall:
        cache_bytes = int(self._settings.cache_mb * 2**20)
        agent = Recall(
            self.embedder, repository, self.profile, self._settings.policy, cache_bytes, self._clock
        )
        self._stack.push_async_callback(agent.working_sets.loads.stop)
        return agent

    async def migrate(self, store: Store, outbox: Outbox) -> None:
        if isinstance(embedder := self.embedder, models.MiniLM):
            await patiently(
                reembed_other_languages,
                store,
                outbox,
                embedder.reads_as_english if embedder.multilingual else None,
            )

    def evict(self, repository: Repository, outbox: Outbox) -> Evict:
        return Evict(repository, outbox, self._clock)
