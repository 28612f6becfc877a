"""Starting, filling and timing Ebbing through its public client."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from ebbing import Client
from harness.deployments import Deployment
from harness.stores import drop_all

from .common import Options, check, facts, percentile
from .echo import admin_of
from .setups import memories_of

MODES = ("embedded", "cluster")
TOP_N = 5
WARM_UP = 20


@asynccontextmanager
async def deployed(options: Options, mode: str, **settings: Any) -> AsyncIterator[Deployment]:
    """With no worker yet. It leaves nothing on the servers."""
    deployment = Deployment(options.scratch(), options.cluster_env if mode == "cluster" else None, **settings)
    try:
        with deployment:
            yield deployment
    finally:
        if mode == "cluster":
            await _remove(deployment)


async def _remove(deployment: Deployment) -> None:
    settings = deployment.settings
    async with admin_of(",".join(settings.kafka)) as admin:
        await admin.delete_topics(
            [t for t in await admin.list_topics() if t.startswith(settings.topic_prefix)]
        )
    await drop_all(settings)


@asynccontextmanager
async def running(options: Options, mode: str, **settings: Any) -> AsyncIterator[Client]:
    """A client of a new, empty Ebbing. On a cluster one worker has every role."""
    async with deployed(options, mode, **settings) as deployment:
        if mode == "cluster":
            deployment.worker()
        async with deployment.client() as client:
            yield client


async def fill(client: Client, users: Mapping[str, Sequence[str]]) -> None:
    for user, texts in users.items():
        stored = await client.import_memories(user, memories_of(user, texts))
        check(stored == len(texts), "an import was incomplete")


def backlog(users: int, turns_each: int) -> dict[str, list[str]]:
    """What each user says: one new fact a turn."""
    said = facts(users * turns_each, seed=7)
    return {f"writer-{user}": said[user::users] for user in range(users)}


def interleaved(users: Mapping[str, Sequence[str]]) -> list[dict[str, str]]:
    """Everyone's first turn, then everyone's second, as simultaneous conversations arrive."""
    return [
        {"user_id": user, "role": "user", "content": text}
        for texts in zip(*users.values(), strict=True)
        for user, text in zip(users, texts, strict=True)
    ]


async def timed(call: Callable[[str], Awaitable[object]], texts: Sequence[str]) -> list[float]:
    """Milliseconds for each call after the warm-up, back to back. A falsy result is work not done."""
    times, answered = [], 0
    for text in texts:
        started = time.perf_counter()
        answered += bool(await call(text))
        # A hot call may never yield. This charges it for the background work that shares its loop.
        await asyncio.sleep(0)
        times.append(1000 * (time.perf_counter() - started))
    check(answered >= 0.9 * len(texts), f"only {answered} of {len(texts)} calls found anything")
    return times[WARM_UP:]


def recalling(client: Client, user: str) -> Callable[[str], Awaitable[object]]:
    """Recall as an agent asks for it, with every option at its default."""

    async def recall(question: str) -> object:
        return (await client.context(user, question)).memories

    return recall


def spread(times: Sequence[float] | None) -> list[float | None]:
    """The p50 and the p99."""
    return [percentile(times, percent) if times else None for percent in (50, 99)]
