"""Builds the models, the store and the agents from settings, for both runtimes."""

import logging
import pkgutil
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import cached_property, partial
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
    reembed_other_languages,
)
from ebbing.models import Embedder, Extractor
from ebbing.schemas import Misconfigured, Unavailable
from ebbing.stores import Filing, Store, View

from .profiles.loading import load_profile
from .settings import Settings, reveal

log = logging.getLogger("ebbing")


def weaviate_address(settings: Settings) -> "stores.WeaviateAddress":
    if not settings.weaviate:
        raise Misconfigured("this needs Weaviate: set EBBING_WEAVIATE to its URL")
    key = reveal(settings.weaviate_api_key)
    return stores.WeaviateAddress(
        settings.weaviate, settings.weaviate_grpc_host, settings.weaviate_grpc_port, key
    )


def weaviate_store(settings: Settings, stack: AsyncExitStack) -> "stores.WeaviateStore":
    """Not yet connected."""
    client = stores.WeaviateClient(weaviate_address(settings))
    stack.push_async_callback(client.close)
    return stores.WeaviateStore(client, settings.collection, settings.weaviate_replication)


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

    @cached_property
    def filing(self) -> Filing:
        return Filing(self.profile, timedelta(seconds=self._settings.outcome_retention_seconds))

    def extract(self, view: View, outbox: Outbox) -> Extract:
        known = None
        if self.extractor.reads_memories:
            cache = WorkingSets(view, self.profile, int(self._settings.cache_mb * 2**20) // 4)
            self._stack.push_async_callback(cache.loads.stop)
            known = KnownMemories(cache, self.embedder, self._clock)
        return Extract(self.extractor, known, view, outbox, self.profile, self._clock)

    def consolidate(self, store: Store, outbox: Outbox) -> Consolidate:
        settings = self._settings
        rules = WriteRules(
            profile=self.profile,
            reconciliation=settings.reconciliation,
            source=settings.source,
            erasure_delay=settings.topics.erasure_delay if settings.kafka else timedelta(0),
        )
        return Consolidate(self.extractor, self.embedder, store, outbox, rules, self._clock)

    def recall(self, view: View) -> Recall:
        cache_bytes = int(self._settings.cache_mb * 2**20)
        agent = Recall(self.embedder, view, self.profile, self._settings.policy, cache_bytes, self._clock)
        self._stack.push_async_callback(agent.working_sets.loads.stop)
        return agent

    def reembedding(self, view: View, outbox: Outbox) -> Callable[[Iterable[str]], Awaitable[None]] | None:
        """None unless a second model embeds the languages that MiniLM cannot read."""
        if isinstance(self.embedder, models.MiniLM) and self.embedder.multilingual:
            return partial(reembed_other_languages, view, outbox, self.embedder)
        return None

    def evict(self, view: View, outbox: Outbox) -> Evict:
        return Evict(view, outbox, self._clock)
