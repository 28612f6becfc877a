"""A model is never awaited while a user is locked, or its outage would hold up a forget or an erase."""

from collections.abc import Awaitable, Callable, Sequence

from ebbing.memory import embedded_text
from ebbing.models import Embedder, Vectors
from ebbing.schemas import Fact


class NotYet(Exception):
    """Drop the pending decision, unlock, await `fetch`, and decide again."""

    def __init__(self, fetch: Callable[[], Awaitable[None]]) -> None:
        self.fetch = fetch


class Embeddings:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Vectors] = {}

    def of(self, facts: Sequence[Fact]) -> list[Vectors]:
        texts = [embedded_text(fact) for fact in facts]

        async def fetch() -> None:
            self._vectors = dict(zip(texts, await self._embedder.embed(texts), strict=True))

        if not self._vectors.keys() >= set(texts):
            raise NotYet(fetch)
        return [self._vectors[text] for text in texts]
