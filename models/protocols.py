"""What the agents need from a model.

Every call raises `Unavailable` when waiting may help, and `TurnFailed` when this input will never work.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ebbing.memory import Relation
from ebbing.schemas import Fact, Turn

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    name: str
    multilingual: bool
    """Whether its cosines can be trusted in Chinese, Japanese and the like."""

    async def check(self) -> None:
        """Raise `Misconfigured` if it can never work."""

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit row for each text, whatever else is in the batch."""

    async def embed_query(self, text: str) -> Vectors:
        """The same vector, for someone who is waiting."""

    async def close(self) -> None: ...


class Extractor(Protocol):
    name: str
    """The `source` of its memories."""

    async def check(self) -> None:
        """Raise `Misconfigured` if it can never work, as with a bad key."""

    async def extract(self, turns: Sequence[Turn], context: Sequence[Turn]) -> list[list[Fact]]:
        """The facts of each of one user's timestamped `turns`. `context` is what came before them."""

    async def classify(self, text: str, at: datetime) -> Fact:
        """Tier a fact that was given directly, keeping its wording."""

    async def judge(self, pairs: Sequence[tuple[Fact, Fact]]) -> list[Relation]:
        """Settle each (older, newer) pair that the rules left unclear. In doubt, `DISTINCT`."""

    async def close(self) -> None: ...
