"""The recall agent: answers a query with ranked context. It never calls an LLM."""

import asyncio
import time
from datetime import datetime

from ebbing.memory import (
    Language,
    Profile,
    WorkingSet,
    as_it_was,
    context,
    embedded_text,
    explain,
    forecast,
    listing,
    rank,
    versions,
)
from ebbing.models import Embedder, Vectors
from ebbing.schemas import (
    Change,
    DeadlineExceeded,
    EbbingError,
    Fault,
    Hit,
    Policy,
    Query,
    Reply,
    Result,
    Unavailable,
)
from ebbing.stores import View

from .. import metrics
from ..failures import explained
from ..outcomes import Outcomes
from ..ports import Clock
from ..working_sets import WorkingSets

_RANKED_VIEWS = ("context", "search", "explain")
# Finding a metric by its labels costs more than recording in it.
_RECALL_SECONDS, _WAIT_SECONDS = map(metrics.STAGE_SECONDS.labels, ("recall", "wait"))
_ANSWERED = metrics.QUERIES.labels("ok")


class Recall:
    def __init__(
        self,
        embedder: Embedder,
        view: View,
        profile: Profile,
        policy: Policy,
        cache_bytes: int,
        clock: Clock,
    ) -> None:
        self._embedder, self._profile, self._policy, self._clock = embedder, profile, policy, clock
        self.working_sets = WorkingSets(view, profile, cache_bytes)
        self._outcomes = Outcomes(view)

    def observe(self, change: Change) -> None:
        self.working_sets.observe(change)
        self._outcomes.observe(change)

    async def handle(self, query: Query, request_id: str, seconds_left: float) -> tuple[Reply, Hit | None]:
        """Always a reply, by the deadline, and a hit if it is to be counted."""
        try:
            reply, seq = await self._in_time(query, seconds_left)
        except TimeoutError:
            error: EbbingError = DeadlineExceeded(f"no answer within {query.timeout_ms} ms")
        except EbbingError as known:
            error = known
        except Exception as unknown:  # noqa: BLE001 - a failure is an error reply, never silence
            error = Unavailable(explained(unknown))
        else:
            _ANSWERED.inc()
            return reply.changed(request_id=request_id, seq=seq), self._hit(query, request_id, reply)
        metrics.QUERIES.labels(error.code).inc()
        return Reply(error=Fault.of(error)).changed(request_id=request_id), None

    async def _in_time(self, query: Query, seconds_left: float) -> tuple[Reply, int]:
        if seconds_left <= 0:
            raise TimeoutError
        started = time.perf_counter()
        try:
            async with asyncio.timeout(seconds_left):
                return await self._answer(query)
        finally:
            (_WAIT_SECONDS if query.after else _RECALL_SECONDS).observe(time.perf_counter() - started)

    def _hit(self, query: Query, request_id: str, reply: Reply) -> Hit | None:
        if not query.reinforce or query.at or query.view == "explain":
            return None
        matched = tuple(m.id for m in reply.memories or () if isinstance(m, Result) and m.matched)
        if not matched:
            return None
        return Hit(user_id=query.user_id, request_id=request_id, memory_ids=matched, at=self._clock())

    async def _answer(self, query: Query) -> tuple[Reply, int]:
        seq = query.min_seq
        if query.after:
            seq = max(seq, await self._outcomes.wait(query.user_id, query.after))
        if query.view == "wait":
            return Reply(), seq
        vector = None
        if query.view in _RANKED_VIEWS and query.q.strip():
            vector = await self._embedder.embed_query(query.q)
        memories, seq = await self.working_sets.get(query.user_id, seq)
        if query.at and query.view in (*_RANKED_VIEWS, "list"):
            memories = await self._rewound(memories, query.at)
        return self._view(memories, query, vector, self._clock()), seq

    async def _rewound(self, memories: WorkingSet, at: datetime) -> WorkingSet:
        """Without the corrections and restorations that came later."""
        [rows] = (memories.columns.rewritten > at.timestamp()).nonzero()
        if not len(rows):
            return memories
        earlier = [as_it_was(memories.memories[row], at) for row in rows]
        vectors = await self._embedder.embed([embedded_text(memory) for memory in earlier])
        held = [
            n
            for n, memory in enumerate(earlier)
            if (now := memories.get(memory.id)) and now.seq == memory.seq
        ]
        return memories.rewound([earlier[n] for n in held], vectors[held])

    def _view(self, memories: WorkingSet, query: Query, vector: Vectors | None, now: datetime) -> Reply:
        policy = query.policy or self._policy
        language = Language(self._embedder.multilingual, self._embedder.reads_as_english(query.q))
        match query.view:
            case "list" | "forecast":
                view = listing if query.view == "list" else forecast
                page, cursor = view(memories, query, now, self._profile)
                return Reply(memories=tuple(page), next_cursor=cursor)
            case "history":
                return Reply(memories=tuple(versions(memories, query.memory_id, now, self._profile)))
            case "explain":
                why, result = explain(memories, query, vector, now, policy, language)
                return Reply(explanation=why, memories=(result,) if result else ())
            case "search":
                return Reply(memories=tuple(rank(memories, query, vector, now, policy, language)))
        return context(memories, query, vector, now, policy, language)
