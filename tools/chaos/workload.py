"""What the users do while things break, and a record of what was accepted."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from ebbing import Client
from ebbing.schemas import EbbingError, Turn

T = TypeVar("T")
_THINGS = ["kite", "lamp", "atlas", "drum", "rug", "vase", "sledge", "telescope", "loom", "anvil"]
_CITIES = ["Graz", "Split", "Nantes", "Cork", "Turku"]


async def insisting(action: Callable[[], Awaitable[T]]) -> T:
    """As a careful producer would: the same record again until it is acknowledged."""
    while True:
        try:
            return await action()
        except EbbingError as error:
            if not error.retryable:
                raise
            await asyncio.sleep(0.5)


class Workload:
    def __init__(self, users: int, turns: int, seed: int) -> None:
        self._random = random.Random(seed)
        self.users = [f"user-{number}" for number in range(users)]
        self.turns = [self._turn(number) for number in range(turns)]
        self.accepted = 0
        self.duplicates = 0
        self.anchors: dict[str, str] = {}
        """For each user who is asked about, the one memory that every query matches."""
        self.asked: dict[str, set[str]] = defaultdict(set)
        self.erased_after: dict[str, int] = {}
        """For each erased user, how many turns had been accepted by then."""
        self.returned_after: dict[str, int] = {}

    def _turn(self, number: int) -> Turn:
        """A turn that ends in a full stop holds exactly one fact."""
        draw, choice = self._random.random(), self._random.choice
        if draw < 0.002:
            content = f"This is POISON number {number}."
        elif draw < 0.25:
            content = "ok, thanks!"
        elif draw < 0.35:
            content = f"I live in {choice(_CITIES)}."
        else:
            content = f"I bought a {choice(_THINGS)} at auction {number}."
        return Turn(
            user_id=choice(self.users), role="user", content=content, turn_id=str(number), session_id="s"
        )

    async def prepare(self, client: Client) -> None:
        for user in self.users[:10]:
            receipt = await client.remember(user, "The favourite instrument is the theremin", tier="long")
            self.anchors[user] = str(receipt.id)

    async def produce(
        self, client: Client, redeliver: Callable[[list[Turn]], Awaitable[object]], share: Callable[[], float]
    ) -> None:
        """Keep pace with `share`, the part of the fault schedule that has run."""
        while self.accepted < len(self.turns):
            end = min(int(share() * len(self.turns)), self.accepted + 25)
            if batch := self.turns[self.accepted : end]:
                await insisting(lambda batch=batch: client.publish(batch))
                again = [turn for turn in batch if self._random.random() < 0.05]
                if again:
                    await insisting(lambda again=again: redeliver(again))
                self.accepted, self.duplicates = end, self.duplicates + len(again)
            await asyncio.sleep(0.1)

    async def query(self, client: Client) -> None:
        """Each request id is sent twice."""
        while self.accepted < len(self.turns):
            user = self._random.choice(list(self.anchors))
            request_id = f"q{len(self.asked[user])}"
            self.asked[user].add(request_id)
            for _ in range(2):
                with suppress(EbbingError):
                    await client.ask(
                        {"user_id": user, "q": "theremin", "request_id": request_id, "timeout_ms": 2000}
                    )
            await asyncio.sleep(0.2)

    async def erase(self, client: Client) -> None:
        """A few users are erased in mid-stream, and go on talking."""
        leavers = self.users[-max(2, len(self.users) // 20) :]
        for number, user in enumerate(leavers, 1):
            while self.accepted < number * len(self.turns) // (len(leavers) + 1):  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            self.erased_after[user] = self.accepted
            request = {"op": "erase", "user_id": user, "request_id": "erase"}
            await insisting(lambda request=request: client.request(request))
            self.returned_after[user] = self.accepted + 25  # one batch may have been on its way
