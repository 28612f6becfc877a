"""Plays a golden set through the embedded runtime and scores what it remembered."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import REGISTRY

from ebbing.schemas import Turn, TurnFailed

from ..clients.base import Client
from ..runtime.embedded import Embedded
from ..settings import Settings
from .golden import Conversation
from .scoring import Report, Scorer

_TIMEOUTS_PER_TURN = 5


def _tokens() -> dict[str, int]:
    return {
        kind: int(REGISTRY.get_sample_value("ebbing_llm_tokens_total", {"kind": kind}) or 0)
        for kind in ("prompt", "completion")
    }


async def _play(client: Client, turns: Sequence[Turn], timeout: float) -> set[str | None]:
    """One turn at a time, as in a live chat. Returns the ids of those that failed."""
    failed: set[str | None] = set()
    for turn in turns:
        try:
            await client.add(turn, wait=True, timeout=timeout)
        except TurnFailed:
            failed.add(turn.turn_id)
    return failed


async def score(
    settings: Settings, conversations: Sequence[Conversation], advance: Callable[[int], object]
) -> Report:
    """Each conversation is a new user in a temporary folder. `advance` is told of each that ends."""
    scripts = [list(conversation.played(str(user))) for user, conversation in enumerate(conversations)]
    # The clock stands at the end, so nothing is purged and no turn is from the future.
    end = max(turn.timestamp for turns in scripts for turn in turns if turn.timestamp)
    report = Report()
    slots = asyncio.Semaphore(settings.llm_concurrency)

    async def play(client: Client, turns: Sequence[Turn]) -> set[str | None]:
        async with slots:
            failed = await _play(client, turns, _TIMEOUTS_PER_TURN * settings.llm_timeout_seconds)
        advance(1)
        return failed

    with TemporaryDirectory(prefix="ebbing-eval-") as folder:
        local = {"data": Path(folder), "url": None, "kafka": (), "weaviate": None}
        async with Embedded(settings.model_copy(update=local), clock=lambda: end) as client:
            report.extractor, before = client.extractor_name, _tokens()
            failures = await asyncio.gather(*(play(client, turns) for turns in scripts))
            report.tokens = {kind: count - before[kind] for kind, count in _tokens().items()}
            for conversation, turns, failed in zip(conversations, scripts, failures, strict=True):
                Scorer(report, conversation, await client.export(turns[0].user_id)).score(turns, failed)
    return report
