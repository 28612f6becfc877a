"""`ebbing dead-letters list` and `retry`."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

from ebbing.agents import CONFLICT, as_shown, check, raw_record
from ebbing.schemas import (
    DeadLetter,
    Invalid,
    ListedDeadLetter,
    Misconfigured,
    NotFound,
    Request,
    Turn,
    TurnFailed,
    encode,
    load_json,
)
from ebbing.streams import ORIGIN_HEADER, Outgoing, Reader, Sender, dead_letters

from ..clients.dead_letter_states import message, owner, reviewed, state_of
from ..connecting import connect
from ..existing_store import NOT_BY_URL, existing_database, existing_store, require_data
from ..profiles.loading import load_profile
from ..runtime.embedded import Embedded
from ..runtime.embedded.logs import Logs
from ..settings import Settings


class Retried(NamedTuple):
    origin: str
    result: str
    failed: bool = False


async def list_letters(settings: Settings) -> list[ListedDeadLetter]:
    """The latest for each origin."""
    if settings.url:
        async with connect(settings) as client:
            letters = [ListedDeadLetter(**dict(letter)) for letter in await client.dead_letters()]
    elif settings.kafka:
        letters = await reviewed(settings, await _on_topic(settings))
    else:
        async with AsyncExitStack() as stack:
            letters = [
                ListedDeadLetter(**dict(letter))
                for letter in Logs(existing_database(settings, stack)).dead_letters()
            ]
    return list({letter.origin: as_shown(letter) for letter in letters}.values())


async def _on_topic(settings: Settings) -> list[DeadLetter]:
    latest = {letter.origin: letter async for letter in dead_letters(settings.connection, settings.topics)}
    return list(latest.values())


def _chosen(letters: Sequence[DeadLetter], origins: Sequence[str]) -> list[DeadLetter]:
    by_origin = {str(letter.origin): letter for letter in letters}
    if unknown := [origin for origin in origins if origin not in by_origin]:
        raise NotFound(f"there is no dead letter from {unknown[0]!r}")
    return [by_origin[origin] for origin in dict.fromkeys(origins or by_origin)]


async def retry(
    settings: Settings, origins: Sequence[str] = (), mended: bytes | None = None
) -> list[Retried]:
    """Send these letters again, or all of them. `mended` stands in for the record of a single letter."""
    if mended is not None and len(origins) != 1:
        raise Invalid("a mended record needs the origin of exactly one dead letter")
    if settings.url:
        raise Misconfigured(NOT_BY_URL)
    async with AsyncExitStack() as stack:
        resender = await (_Cluster if settings.kafka else _Folder)(settings).open(stack)
        results = []
        for letter in _chosen(await resender.letters(), origins):
            try:
                results.append(Retried(str(letter.origin), await resender.resend(letter, mended)))
            except (Invalid, NotFound) as error:
                results.append(Retried(str(letter.origin), str(error), failed=True))
        return results


def _checked(
    settings: Settings, letter: DeadLetter, raw: bytes | None, is_request: bool, is_mended: bool
) -> Turn | Request:
    if raw is None:
        raise NotFound("its record is no longer kept: have it sent again, or give it with --record")
    if letter.cause == CONFLICT and not is_mended:
        raise Invalid(f"{CONFLICT}: give it another turn_id with --record")
    read = message(letter, raw, is_request)
    if letter.user_id not in (None, read.user_id):
        raise Invalid("the mended record names another user")
    if not isinstance(read, Turn):
        check(read, load_profile(settings.profile))
    return read


class _Cluster:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topics = settings, settings.topics

    async def open(self, stack: AsyncExitStack) -> "_Cluster":
        self._view = await existing_store(self._settings, stack)
        self._reader = await stack.enter_async_context(Reader(self._settings.connection))
        self._sender = await stack.enter_async_context(Sender(self._settings.connection, timeout=30))
        return self

    async def letters(self) -> list[DeadLetter]:
        return await _on_topic(self._settings)

    async def resend(self, letter: DeadLetter, mended: bytes | None) -> str:
        is_request = letter.origin.topic == self._topics["requests"]
        if not is_request and letter.origin.topic not in self._topics.turn_topics:
            return "skipped: only turns and requests can be retried"
        if letter.last_offset is not None and mended is None:
            return "skipped: Kafka has deleted these records, so their source must send them again"
        if letter.cause.startswith("cannot reply"):
            return "skipped: it was handled, and only its reply was lost"
        own = raw_record(letter) or await self._reader.value_at(letter.origin)
        letter, raw = letter.changed(user_id=letter.user_id or owner(own)), mended or own
        if (state := await state_of(letter, raw, is_request, self._view)) != "open":
            return (
                "skipped: already applied"
                if state == "applied"
                else "skipped: its user has been erased since"
            )
        read = _checked(self._settings, letter, raw, is_request, mended is not None)
        # With its first origin it is also covered by an erase that is still on its way.
        headers = [(ORIGIN_HEADER, encode(letter.origin))]
        topic = self._topics["requests" if is_request else "turns"]
        await self._sender.send([Outgoing(topic, read.user_id, encode(read), headers)])
        return "sent"


class _Folder:
    """An erase deletes the user's letters, and no other process can accept one while we hold the folder."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def open(self, stack: AsyncExitStack) -> "_Folder":
        require_data(self._settings)
        self._embedded = await stack.enter_async_context(Embedded(self._settings))
        return self

    async def letters(self) -> list[DeadLetter]:
        await self._embedded.settle()  # an erase may be waiting in the inbox
        return await self._embedded.dead_letters()

    async def resend(self, letter: DeadLetter, mended: bytes | None) -> str:
        if letter not in await self._embedded.dead_letters():
            return "skipped: its user has been erased since"
        own = raw_record(letter)
        is_request = own is not None and "op" in load_json(own)
        read = _checked(self._settings, letter, mended or own, is_request, mended is not None)
        try:
            if isinstance(read, Turn):
                await self._embedded.add(read, wait=True)
            else:
                await self._embedded.request(read)
        except (TurnFailed, Invalid, NotFound) as error:
            self._embedded.discard_dead_letter(letter.origin)  # the new failure has its own letter or answer
            raise Invalid(f"failed again: {error}") from None
        self._embedded.discard_dead_letter(letter.origin)
        return "applied"
