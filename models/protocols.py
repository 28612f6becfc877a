"""What the agents need from a model. Subclass a protocol to inherit its defaults.

Every call raises `Unavailable` when waiting may help, and `TurnFailed` when this input will never work.
"""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ebbing.memory import Relation, event_date
from ebbing.schemas import Fact, Turn

Vectors = NDArray[np.float32]


class Model(Protocol):
    name: str
    """An extractor's is the `source` of its memories. An embedder's is recorded in the store."""

    async def check(self) -> None:
        """Raise `Misconfigured` if it can never work, as with a bad key."""

    async def close(self) -> None:
        """Called when Ebbing stops."""


class Embedder(Model, Protocol):
    multilingual: bool = False
    """Whether its cosines can be trusted in Chinese, Japanese and the like."""

    @abstractmethod
    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit row for each text, whatever else is in the batch."""

    async def embed_query(self, text: str) -> Vectors:
        """The same vector, for someone who is waiting."""
        vector: Vectors = (await self.embed([text]))[0]
        return vector


class Extractor(Model, Protocol):
    @abstractmethod
    async def extract(self, turns: Sequence[Turn], context: Sequence[Turn]) -> list[list[Fact]]:
        """The facts of each of one user's timestamped `turns`. `context` is what came before them."""

    async def classify(self, text: str, at: datetime) -> Fact:
        """Tier a fact that was given directly, keeping its wording."""
        return Fact(fact=text, event_date=event_date(text, at))

    async def judge(self, pairs: Sequence[tuple[Fact, Fact]]) -> list[Relation]:
        """Settle each (older, newer) pair that the rules left unclear. In doubt, `DISTINCT`."""
        return [Relation.DISTINCT] * len(pairs)
