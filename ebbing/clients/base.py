"""The client. Its methods are the same whether Ebbing is in this process, behind HTTP or behind Kafka."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from datetime import date, datetime
from difflib import get_close_matches
from typing import Any, Literal, Self, cast
from uuid import uuid4

from cachetools import LRUCache

from ebbing.schemas import (
    MAX_BATCH_TURNS,
    MAX_IMPORT_BYTES,
    MAX_IMPORT_MEMORIES,
    After,
    Change,
    DeadLetter,
    DeadlineExceeded,
    EbbingError,
    Filters,
    HitCount,
    Invalid,
    Memory,
    Misconfigured,
    Origin,
    Query,
    Receipt,
    Reply,
    Request,
    Result,
    Status,
    Tier,
    Turn,
    batches,
    chunks,
    validate,
)

from .messages import TurnLike, turn_fields

_PAGE = 200
_WAIT_ROUND_MS = 10_000


def _query(options: Mapping[str, Any], **fields: Any) -> dict[str, Any]:
    """On a topic unknown fields are ignored, but a caller's misspelt keyword must not be."""
    for name in options.keys() - Query.model_fields.keys():
        near = (
            [f"filters={{{name!r}: …}}"]
            if name in Filters.model_fields
            else get_close_matches(name, Query.model_fields, 1)
        )
        raise Invalid(f"{name}: not an option of a query" + "".join(f"; did you mean {n}?" for n in near))
    return {**fields, **options}


def _filled(fields: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return fields | {name: value for name, value in defaults.items() if fields.get(name) in (None, "")}


class Client(ABC):
    """Use it with `async with`. Failures raise an `EbbingError`, and are never an empty result."""

    _in_process = False

    def __init__(self) -> None:
        self._seen: LRUCache[str, int] = LRUCache(100_000)
        self._stack: AsyncExitStack | None = None

    async def __aenter__(self) -> Self:
        if self._stack:
            raise Misconfigured("the client is already open: share it, or call `ebbing.connect` for another")
        async with AsyncExitStack() as stack:
            await self._open(stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        stack, self._stack = self._stack, None
        if stack:
            await stack.aclose()

    def _ensure_open(self) -> None:
        if not self._stack:
            raise Misconfigured(
                "the client is not open: use it inside `async with ebbing.connect() as memory`,"
                " or use `ebbing.connect_blocking`"
            )

    @abstractmethod
    async def _open(self, stack: AsyncExitStack) -> None: ...

    @abstractmethod
    async def _publish(self, turns: Sequence[Turn]) -> list[Origin]: ...

    @abstractmethod
    async def _ask(self, query: Query) -> Reply: ...

    @abstractmethod
    async def _request(self, request: Request) -> Reply: ...

    @abstractmethod
    def changes(
        self, user_id: str | None = None, *, from_start: bool = False
    ) -> AbstractAsyncContextManager[AsyncIterator[Change]]:
        """`async with client.changes() as events:` follows every event from the moment that it is entered."""

    @abstractmethod
    async def hits(self, user_id: str) -> list[HitCount]:
        """The hit table's counts, for the current window and the one before."""

    @abstractmethod
    async def dead_letters(self) -> list[DeadLetter]: ...

    async def check(self) -> None:
        """Raises unless a query can be answered now."""
        await self.ask(Query(user_id="readiness check", view="list", top_n=1, timeout_ms=2_000))

    async def add(
        self,
        turns: TurnLike | Iterable[TurnLike],
        *,
        user_id: str | None = None,
        session_id: str | None = None,
        wait: bool = False,
        timeout: float | None = None,
    ) -> list[str]:
        """Publish turns, OpenAI-style messages or plain user text, and return their ids once they are durable.

        With `wait`, return once they are applied; this client's later queries then see them.
        """
        accepted = await self.publish(turns, user_id=user_id, session_id=session_id)
        if wait:
            await self.wait(accepted, timeout)
        return [after.turn_id for _, after in accepted]

    async def publish(
        self, /, turns: TurnLike | Iterable[TurnLike], **defaults: str | None
    ) -> list[tuple[str, After]]:
        """Like `add`, but returns each turn's user, and what `wait` or a query's `after` needs."""
        self._ensure_open()
        defaults = {name: value for name, value in defaults.items() if value is not None}
        checked = validate(
            list[Turn], [_filled(item, defaults | {"turn_id": uuid4().hex}) for item in turn_fields(turns)]
        )
        origins = [
            origin for part in chunks(checked, MAX_BATCH_TURNS) for origin in await self._publish(part)
        ]
        return [
            (
                t.user_id,
                After(turn_id=str(t.turn_id), session_id=t.session_id, digest=t.digest, origin=origin),
            )
            for t, origin in zip(checked, origins, strict=True)
        ]

    async def wait(self, accepted: Iterable[tuple[str, After]], timeout: float | None = None) -> None:
        """Wait, through outages, until all the turns have ended. Raises `TurnFailed` if one has failed."""
        by_user: dict[str, list[After]] = {}
        for user_id, after in accepted:
            by_user.setdefault(user_id, []).append(after)
        queries = [
            Query(user_id=user_id, view="wait", after=tuple(part), timeout_ms=_WAIT_ROUND_MS)
            for user_id, turns in by_user.items()
            for part in chunks(turns, MAX_BATCH_TURNS)
        ]
        failures = []
        try:
            async with asyncio.timeout(timeout):
                for some in chunks(queries, 32):
                    failures += await asyncio.gather(*map(self._wait_for, some))
        except TimeoutError:
            raise DeadlineExceeded(f"the turns are accepted, but not applied after {timeout} s") from None
        if failure := next(filter(None, failures), None):
            raise failure

    async def _wait_for(self, query: Query) -> EbbingError | None:
        while True:
            try:
                await self.ask(query)
            except EbbingError as error:
                if not error.retryable:
                    return error
                await asyncio.sleep(0.2)
            else:
                return None

    async def ask(self, query: Query | Mapping[str, Any]) -> Reply:
        """Send any query."""
        self._ensure_open()
        query = validate(Query, query)
        if (seen := self._seen.get(query.user_id, 0)) > query.min_seq:
            query = query.changed(min_seq=seen)
        reply = (await self._ask(query)).checked()
        if query.after:
            self._saw(query.user_id, reply.seq or 0)
        return reply

    async def request(self, request: Request | Mapping[str, Any]) -> Receipt:
        """Send any request, and wait until it is applied."""
        self._ensure_open()
        checked: Request = validate(Request, request)
        reply = await self._request(checked.changed(request_id=checked.request_id or uuid4().hex))
        receipt = cast(Receipt, reply.checked().result)
        self._saw(receipt.user_id, receipt.seq)
        return receipt

    def _saw(self, user_id: str, seq: int) -> None:
        self._seen[user_id] = max(seq, self._seen.get(user_id, 0))

    async def context(self, /, user_id: str, q: str = "", **options: Any) -> Reply:
        """`.context` is text for a prompt, safety facts first; `.memories` holds its parts and their scores.

        `options`, here and in `search` and `explain`, are the fields of `ebbing.schemas.Query`.
        """
        return await self.ask(_query(options, user_id=user_id, q=q))

    async def search(self, /, user_id: str, q: str, **options: Any) -> list[Result]:
        """Only the memories that match, best first."""
        reply = await self.ask(_query(options, user_id=user_id, q=q, view="search"))
        return cast(list[Result], list(reply.memories or ()))

    async def explain(self, /, user_id: str, q: str, memory_id: str, **options: Any) -> Reply:
        """`.explanation` says why the memory was or was not returned."""
        return await self.ask(_query(options, user_id=user_id, q=q, view="explain", memory_id=memory_id))

    async def _pages(self, **query: Any) -> list[Memory]:
        memories: list[Memory] = []
        cursor = None
        while True:
            reply = await self.ask({"top_n": _PAGE, "timeout_ms": 30_000, "cursor": cursor, **query})
            memories += reply.memories or ()
            if not (cursor := reply.next_cursor):
                return memories

    async def memories(
        self,
        user_id: str,
        *,
        status: Status | Sequence[Status] = "active",
        filters: Filters | Mapping[str, Any] | None = None,
        at: datetime | str | None = None,
    ) -> list[Memory]:
        """Newest first."""
        return await self._pages(user_id=user_id, view="list", status=status, filters=filters, at=at)

    async def forecast(self, user_id: str, at: datetime | str | None = None) -> list[Memory]:
        """What will have been evicted by `at` (in 30 days by default) unless it is recalled or stated again."""
        return await self._pages(user_id=user_id, view="forecast", at=at)

    async def history(self, user_id: str, memory_id: str) -> list[Memory]:
        """The memory with its earlier and later versions, oldest first."""
        reply = await self.ask({"user_id": user_id, "view": "history", "memory_id": memory_id})
        return list(reply.memories or ())

    async def export(self, user_id: str) -> list[Memory]:
        """Every memory, whatever its status, exactly as stored."""
        status = ["active", "superseded", "evicted"]
        return await self._pages(user_id=user_id, view="list", status=status, as_stored=True)

    async def import_memories(self, user_id: str, memories: Sequence[Memory | Mapping[str, Any]]) -> int:
        """Store exported memories as they are, and return how many were new."""
        # They are not checked yet, so their size as JSON is estimated, with room to spare.
        parts = batches(memories, MAX_IMPORT_MEMORIES, MAX_IMPORT_BYTES // 2, lambda item: len(ascii(item)))
        return sum([(await self._do("import", user_id, memories=part)).count or 0 for part in parts])

    async def _do(self, op: str, user_id: str, **fields: Any) -> Receipt:
        return await self.request({"op": op, "user_id": user_id, **fields})

    async def remember(
        self,
        /,
        user_id: str,
        fact: str,
        *,
        importance: float | None = None,
        tier: Tier | None = None,
        event_date: date | None = None,
        **fields: Any,
    ) -> Receipt:
        """Store a fact as it is worded. `fields` are the rest of `ebbing.schemas.Remember`."""
        given = {"fact": fact, "importance": importance, "tier": tier, "event_date": event_date}
        return await self._do("remember", user_id, **given, **fields)

    async def correct(self, user_id: str, memory_id: str, fact: str) -> Receipt:
        return await self._do("correct", user_id, memory_id=memory_id, fact=fact)

    async def forget(self, user_id: str, memory_id: str) -> Receipt:
        return await self._do("forget", user_id, memory_id=memory_id)

    async def restore(self, user_id: str, memory_id: str) -> Receipt:
        return await self._do("restore", user_id, memory_id=memory_id)

    async def pin(self, user_id: str, memory_id: str, pinned: bool = True) -> Receipt:
        return await self._do("pin", user_id, memory_id=memory_id, pinned=pinned)

    async def feedback(self, user_id: str, memory_id: str, verdict: Literal["used", "wrong"]) -> Receipt:
        return await self._do("feedback", user_id, memory_id=memory_id, verdict=verdict)

    async def end_session(self, user_id: str, session_id: str) -> Receipt:
        return await self._do("end_session", user_id, session_id=session_id)

    async def erase(self, user_id: str) -> Receipt:
        return await self._do("erase", user_id)
