"""Six months of conversation through the real pipeline, embedded or on a cluster."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from rich.table import Table

from ebbing.schemas import Change, Result, Turn, decode

from ..clients.base import Client
from ..connecting import connect
from ..settings import Settings
from .render import plain, results_table

_QUESTIONS = ["Where do I live?", "What present would my sister like?", "What is the code for my locker?"]


def _story(user_id: str, now: datetime) -> list[Turn]:
    """Shifted to end an hour ago."""
    lines = files("ebbing.story").joinpath("conversation.jsonl").read_bytes().splitlines()
    turns = [decode(Turn, line) for line in lines]
    shift = now - timedelta(hours=1) - (turns[-1].timestamp or now)
    return [turn.changed(user_id=user_id, timestamp=(turn.timestamp or now) + shift) for turn in turns]


@asynccontextmanager
async def _running(settings: Settings) -> AsyncIterator[Client]:
    """On topics or in a folder of its own, so that it leaves a real deployment alone."""
    async with AsyncExitStack() as stack:
        own: dict[str, object] = {
            "url": None,
            "sweep_seconds": 0.5,
            "data": Path(stack.enter_context(TemporaryDirectory())),
        }
        if settings.kafka:
            own |= {"topic_prefix": "ebbing-demo.", "turn_topics": (), "partitions": 1, "reply_partitions": 1}
        settings = settings.model_copy(update=own)
        if settings.kafka:
            from ..runtime.cluster.worker import running_worker

            await stack.enter_async_context(running_worker(settings))
        yield await stack.enter_async_context(connect(settings))


class _Narrator:
    def __init__(
        self, client: Client, events: AsyncIterator[Change], show: Callable[[Table | str], None]
    ) -> None:
        self._client, self._events, self._show = client, events, show
        self._told = 0
        self._evictions: list[Change] = []

    def _tell(self, change: Change) -> None:
        memory = change.data.memory
        what = f"[{memory.tier}] {plain(memory.fact)}" if memory else f"memory {change.subject[:8]}"
        if memory and change.verb == "reinforced":
            what += f"  (hits: {memory.hit_count}, λ: {memory.decay_lambda:.5f} a day)"
        elif change.verb == "evicted":
            what += f"  ({change.data.reason})"
        self._show(f"    → {change.verb:<10} {what}")

    async def _catch_up(self, seq: int) -> None:
        """Evictions come when the sweep does, so they are kept for a chapter of their own."""
        while self._told < seq:
            change = await anext(self._events)
            self._told = change.data.seq
            if change.verb == "evicted":
                self._evictions.append(change)
            elif change.data.memory_id:
                self._tell(change)

    async def converse(self, turns: list[Turn], now: datetime) -> None:
        for _, session in groupby(turns, lambda turn: turn.session_id):
            for number, turn in enumerate(session):
                if number == 0:
                    days = (now - (turn.timestamp or now)).days
                    self._show(f"\n{days} days ago" if days else "\nToday")
                self._show(f"  {turn.role}: {turn.content}")
                ((user_id, after),) = await self._client.publish(turn)
                applied = await self._client.ask(
                    {"user_id": user_id, "view": "wait", "after": after, "timeout_ms": 600_000}
                )
                await self._catch_up(applied.seq or 0)

    async def fade(self, user_id: str) -> None:
        self._show("\nMeanwhile the evictor has forgotten what was past its lifetime")
        lapsed = await self._client.memories(user_id, status="evicted")
        while len(self._evictions) < len(lapsed):
            await self._catch_up(self._told + 1)
        for change in self._evictions:
            self._tell(change)

    async def recall(self, user_id: str) -> None:
        hardened: set[str] = set()
        for question in _QUESTIONS:
            reply = await self._client.context(user_id, question, top_n=2)
            results = [memory for memory in reply.memories or () if isinstance(memory, Result)]
            self._show(f"\nAn agent asks: {question}\n\n{reply.context}\n")
            self._show(results_table(results))
            matched = {result.id for result in results if result.matched} - hardened
            await self._catch_up(self._told + len(matched))
            hardened |= matched

    async def forget(self, user_id: str) -> None:
        self._show("\nThe user has the locker code forgotten, and then asks to be erased")
        for result in await self._client.search(user_id, "locker code", top_n=1, reinforce=False):
            await self._catch_up((await self._client.forget(user_id, result.id)).seq)
        self._show(f"    → erased     {(await self._client.erase(user_id)).count} memories")


async def run_demo(settings: Settings, show: Callable[[Table | str], None]) -> None:
    where = (
        f"on Kafka at {','.join(settings.kafka)} and Weaviate" if settings.kafka else "embedded, on SQLite"
    )
    model = settings.extractor or settings.llm_model
    show(f"Ebbing, {where}, with {'the local extractor (no LLM)' if settings.extracts_locally else model}")
    user_id, now = f"demo-{uuid4().hex[:8]}", datetime.now(UTC)
    async with _running(settings) as client, client.changes(user_id) as events:
        narrator = _Narrator(client, events, show)
        await narrator.converse(_story(user_id, now), now)
        await narrator.fade(user_id)
        await narrator.recall(user_id)
        await narrator.forget(user_id)
