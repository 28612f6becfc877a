"""Stores, memories and timings that several benchmarks start from."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from ebbing import Client, Embedded, Memory, Settings, load_profile
from ebbing.admin.sweep import sweep
from ebbing.memory import attribute_of, born
from ebbing.schemas import Fact, HistoryEntry

from .common import check, percentile

T = TypeVar("T")
R = TypeVar("R")

NO_SCHEDULED_SWEEP: dict[str, Any] = {"sweep_seconds": 86_400}
_PROFILE = load_profile()
_SWEEP_TIMEOUT_SECONDS = 120
# A profile is laid over the default and cannot unset a lifetime, so these are the longest allowed.
_NO_FORGETTING = """[tiers]
long = { decay_lambda = 0, lifetime_days = 36500 }
short = { decay_lambda = 0, lifetime_days = 36500 }
session = { decay_lambda = 0, lifetime_days = 36500 }
"""


def embedded_settings(folder: Path, *, forgetting: bool) -> Settings:
    if forgetting:
        return Settings.load(data=folder)
    profile = folder / "no-forgetting.toml"
    profile.write_text(_NO_FORGETTING)
    return Settings.load(data=folder, profile=str(profile))


def memories_of(user_id: str, texts: Iterable[str], *, lapsed: bool = False) -> list[Memory]:
    """Long-tier memories stated yesterday, or with `lapsed` a day more than their lifetime ago."""
    age = timedelta(days=1) + ((lapsed and _PROFILE.lifetime(Fact(fact=""))) or timedelta())
    statement = HistoryEntry(kind="stated", at=datetime.now(UTC) - age)
    plain = (Fact(fact=text, quote=text) for text in texts)
    facts = (fact.changed(attribute=attribute_of(fact)) for fact in plain)
    return [born(f, statement, _PROFILE, id=str(uuid4()), user_id=user_id, source="api") for f in facts]


async def timed(work: Awaitable[R]) -> tuple[float, R]:
    """Milliseconds, and the result."""
    started = time.perf_counter()
    result = await work
    return (time.perf_counter() - started) * 1000, result


async def median_ms(call: Callable[[T], Awaitable[R]], inputs: Sequence[T]) -> tuple[float, list[R]]:
    """One call at a time."""
    times, results = zip(*[await timed(call(each)) for each in inputs], strict=True)
    return percentile(times, 50), list(results)


def check_recalled(answers: Sequence[object]) -> None:
    """Irrelevant memories are left out, so some questions rightly get none."""
    check(2 * sum(map(bool, answers)) >= len(answers), "most recalls found nothing")


async def sweep_ms(client: Client, settings: Settings, due: int) -> float:
    """From asking for a sweep until the last of `due` evictions is on the change feed."""
    async with client.changes() as events, asyncio.timeout(_SWEEP_TIMEOUT_SECONDS):

        async def evict() -> None:
            await (client.sweep() if isinstance(client, Embedded) else sweep(settings))
            for _ in range(due):
                while (await anext(events)).verb != "evicted":
                    pass

        return (await timed(evict()))[0]
