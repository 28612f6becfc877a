"""The first recall of a user who is not in the cache, against a bare fetch of that user's memories.

Each user is asked once, on a process that has already served another. The bare fetch is the store's own scan:
the same objects with their vectors, not parsed, indexed or ranked.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack

from ebbing.existing_store import existing_store

from .common import Cell, Options, Table, check, facts, percentile, queries
from .driving import MODES, deployed, fill

_STORES = {"embedded": "SQLite, in-process", "cluster": "Weaviate, over Kafka"}


def run(options: Options) -> list[Table]:
    size, count = (100, 3) if options.quick else (1_000, 5)
    users = {"warm-up": facts(100)} | {f"user-{i}": facts(size, seed=i) for i in range(count)}
    return [
        Table(
            "First recall of a cold user",
            ["store", "first recall", "bare fetch", "first ÷ bare", "second recall"],
            [asyncio.run(measure(options, mode, users)) for mode in MODES],
            f"Milliseconds, the median of {count} users with {size:,} memories each. The bare fetch reads the same"
            " objects and vectors and does not parse them. The store's own caches are warm for both.",
        )
    ]


async def measure(options: Options, mode: str, users: dict[str, list[str]]) -> list[Cell]:
    questions = iter(queries(2 * len(users)))
    async with deployed(options, mode) as deployment:
        if mode == "cluster":
            deployment.worker()
        async with deployment.client() as client:
            await fill(client, users)

            async def recall(user: str) -> None:
                check((await client.context(user, next(questions))).memories, "a recall found nothing")

            first, second = await _median(recall, users), await _median(recall, users)
        async with AsyncExitStack() as stack:
            view = await existing_store(deployment.settings, stack)

            async def fetch(user: str) -> None:
                check(len((await view.memories(user))[0]) == len(users[user]), "a fetch was incomplete")

            bare = await _median(fetch, users)
    return [_STORES[mode], first, bare, first / bare, second]


async def _median(call: Callable[[str], Awaitable[None]], users: Iterable[str]) -> float:
    """The first user only warms the code up."""
    times = []
    for user in users:
        await asyncio.sleep(0.15)  # for the last user's reinforcement to finish
        started = time.perf_counter()
        await call(user)
        times.append(1000 * (time.perf_counter() - started))
    return percentile(times[1:], 50)
