"""The client over Kafka. It needs only aiokafka: neither Faust nor a model is loaded."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from ebbing.schemas import (
    Addressed,
    Change,
    DeadLetter,
    DeadlineExceeded,
    HitCount,
    Origin,
    Query,
    Reply,
    Request,
    Turn,
    Unavailable,
    encode,
)
from ebbing.streams import PARTITION_HEADER, Outgoing, Reader, Sender, changes_in, dead_letters, hit_counts

from ..profiles.loading import load_profile
from ..settings import Settings
from .base import Client

_SEND_TIMEOUT_SECONDS = 30
_TRAVEL_SECONDS = 0.25


class KafkaClient(Client):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings, self._connection, self._topics = settings, settings.connection, settings.topics
        self._waiting: dict[bytes, asyncio.Future[bytes]] = {}

    async def _open(self, stack: AsyncExitStack) -> None:
        replies = await stack.enter_async_context(Reader(self._connection))
        partition = await replies.seek(self._topics["replies"], key=uuid4().hex, end=True)
        self._reply_headers = [(PARTITION_HEADER, str(partition).encode())]
        self._sender = await stack.enter_async_context(
            Sender(self._connection, timeout=_SEND_TIMEOUT_SECONDS)
        )
        self._listener = asyncio.create_task(self._listen(replies))
        stack.callback(self._listener.cancel)

    async def _listen(self, replies: Reader) -> None:
        """Other clients share the partition; their replies are passed over unread."""
        try:
            async for record in replies.follow():
                waiter = self._waiting.get(dict(record.headers).get("correlation_id", b""))
                if waiter and not waiter.done():
                    waiter.set_result(record.value)
        finally:
            for waiter in self._waiting.values():
                if not waiter.done():
                    waiter.set_exception(Unavailable("the client no longer reads replies"))

    async def _exchange(self, topic: str, message: Addressed) -> Reply:
        if self._listener.done():
            raise Unavailable("the client no longer reads replies")
        # The correlation id is ours alone, so callers who choose the same request id never swap answers.
        correlation = uuid4().hex.encode()
        waiter = self._waiting[correlation] = asyncio.get_running_loop().create_future()
        try:
            headers = [*self._reply_headers, ("correlation_id", correlation)]
            body = encode(message.changed(reply_to=None))
            await self._sender.send([Outgoing(self._topics[topic], message.user_id, body, headers)])
            return Reply.model_validate_json(await waiter)
        finally:
            del self._waiting[correlation]

    async def _publish(self, turns: Sequence[Turn]) -> list[Origin]:
        return await self._sender.send(Outgoing(self._topics["turns"], t.user_id, encode(t)) for t in turns)

    async def _ask(self, query: Query) -> Reply:
        try:
            async with asyncio.timeout(query.timeout_ms / 1000 + _TRAVEL_SECONDS):
                return await self._exchange("queries", query)
        except TimeoutError:
            raise DeadlineExceeded(
                f"no reply within {query.timeout_ms} ms: is a recall worker running?"
            ) from None

    async def _request(self, request: Request) -> Reply:
        return await self._exchange("requests", request)

    @asynccontextmanager
    async def changes(
        self, user_id: str | None = None, *, from_start: bool = False
    ) -> AsyncIterator[AsyncIterator[Change]]:
        self._ensure_open()
        async with Reader(self._connection) as reader:
            await reader.seek(self._topics["changes"], key=user_id, end=not from_start)
            yield (
                change
                async for change in changes_in(reader.follow())
                if user_id in (None, change.data.user_id)
            )

    async def hits(self, user_id: str) -> list[HitCount]:
        self._ensure_open()
        window = timedelta(seconds=load_profile(self._settings.profile).hit_window_seconds)
        return await hit_counts(self._connection, self._topics, user_id, datetime.now(UTC) - 2 * window)

    async def dead_letters(self) -> list[DeadLetter]:
        """Only the store knows who has been erased, so without EBBING_WEAVIATE the records are withheld."""
        self._ensure_open()
        letters = [letter async for letter in dead_letters(self._connection, self._topics)]
        if not (letters and self._settings.weaviate):
            return [letter.changed(record=None) for letter in letters]
        from .dead_letter_states import reviewed

        return list(await reviewed(self._settings, letters))
