"""What a dead letter holds, and whether it still needs attention."""

import base64
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import Literal

from ebbing.schemas import (
    AcceptedTurn,
    DeadLetter,
    Id,
    Invalid,
    Perform,
    Request,
    Turn,
    covers,
    decode,
    load_json,
    turn_key,
    validate,
)
from ebbing.stores import Repository
from ebbing.streams import Reader

from ..settings import Settings
from .access import existing_store

State = Literal["open", "applied", "erased"]


class Letter(DeadLetter):
    state: State = "open"
    """Only an open letter keeps its record."""


def raw_record(letter: DeadLetter) -> bytes | None:
    if letter.record is None:
        return None
    return base64.b64decode(letter.record) if letter.encoding == "base64" else letter.record.encode()


def owner(raw: bytes | None) -> str | None:
    """The user that a record names, even if the rest of it is invalid."""
    with suppress(Invalid):
        if isinstance(body := load_json(raw), dict):
            return validate(Id, body.get("user_id"))
    return None


def message(letter: DeadLetter, raw: bytes, is_request: bool) -> Turn | Request:
    """The turn or request, with an id and a time that make a second retry the same as the first."""
    if not is_request:
        return AcceptedTurn.of(decode(Turn, raw), letter.origin, letter.at).turn
    request: Request = decode(Request, raw)
    return request.changed(request_id=request.request_id or str(letter.origin), reply_to=None)


async def state_of(letter: DeadLetter, raw: bytes | None, is_request: bool, repository: Repository) -> State:
    if not (user_id := letter.user_id or owner(raw)):
        return "open"
    if covers((await repository.last_decision(user_id)).ledger.erased, letter.origin):
        return "erased"
    try:
        read = message(letter, raw or b"", is_request)
    except Invalid:
        return "open"
    if isinstance(read, Turn):
        key = turn_key(user_id, read.session_id, str(read.turn_id))
        applied = (await repository.screening(user_id, [key]))[1].get(key) == read.digest
    else:
        key = Perform(request=read, origin=letter.origin, at=letter.at).key
        applied = key in (await repository.get(user_id, [key])).notes
    return "applied" if applied else "open"


async def reviewed(settings: Settings, letters: Sequence[DeadLetter]) -> list[Letter]:
    """A topic cannot give up one record, so each letter of a cluster is checked against the store."""
    if not letters:
        return []
    topics, found = settings.topics, []
    async with AsyncExitStack() as stack:
        _, repository = await existing_store(settings, stack)
        reader = await stack.enter_async_context(Reader(settings.connection))
        for letter in letters:
            is_request, raw = letter.origin.topic == topics["requests"], raw_record(letter)
            if raw is None and (is_request or letter.origin.topic in topics.turn_topics):
                raw = await reader.record_at(letter.origin)
            state = await state_of(letter, raw, is_request, repository)
            record = letter.record if state == "open" else None
            fields = {"user_id": letter.user_id or owner(raw), "record": record, "state": state}
            found.append(Letter(**dict(letter) | fields))
    return found
