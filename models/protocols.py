"""What the agents need from a model. Subclass a protocol to inherit its defaults.

Every call raises `Unavailable` when waiting may help, and `TurnFailed` when this input will never work.
"""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ebbing.memory import Relation, dated, event_time
from ebbing.schemas import Fact, Memory, Turn

Vectors = NDArray[np.float32]


class Model(Protocol):
    name: str
    """An extractor's is the `source` of its memories. An embedder's is recorded in the store."""

    async def check(self) -> None:
        """Raise `Misconfigured` if it can never work, as with a bad key."""
        return

    async def close(self) -> None:
        """Called when Ebbing stops."""
        return


class Embedder(Model, Protocol):
    multilingual: bool = False
    """Whether its cosines can be trusted in Chinese, Japanese and the like."""

    @abstractmethod
    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit row for each text, whatever else is in the batch."""

    def reads_as_english(self, text: str) -> bool:
        """False for text that it knows to be in another language, for which the English rules of ranking rest."""
        return True

    async def embed_query(self, text: str) -> Vectors:
        """The same vector, for someone who is waiting."""
        vector: Vectors = (await self.embed([text]))[0]
        return vector


class Extractor(Model, Protocol):
    reads_memories: bool = False
    """Whether `extract` is to be given the user's memories."""

    @abstractmethod
    async def extract(
        self, turns: Sequence[Turn], context: Sequence[Turn], known: Sequence[Memory]
    ) -> Sequence[Sequence[Fact]]:
        """The facts of each of one user's timestamped `turns`. `context` is what came before them.

        A `Finding` can also say which of the `known` memories it repeats or replaces. They are then not judged.
        """

    async def classify(self, text: str, at: datetime) -> Fact:
        """Tier a fact that was given directly, keeping its wording."""
        return dated(Fact(fact=text), event_time(text, at))

    async def judge(self, pairs: Sequence[tuple[Memory, Memory]]) -> list[Relation]:
        """How the newer of each (older, newer) pair stands to the older. In doubt, `DISTINCT`."""
        return [Relation.DISTINCT] * len(pairs)

    async def covered(self, request: str, at: datetime, memories: Sequence[Memory]) -> list[Memory]:
        """Which of the memories, likeliest first, a user's request to forget is about."""
        return []


def previous_turns(turns: Sequence[Turn], context: Sequence[Turn]) -> list[Turn | None]:
    """For each turn, the one before it in its session."""
    last = {turn.session_id: turn for turn in context}
    before = []
    for turn in turns:
        before.append(last.get(turn.session_id))
        last[turn.session_id] = turn
    return before
