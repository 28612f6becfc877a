"""What a dead letter holds, and whether it still needs attention."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from ebbing.agents import applied_digests, as_shown, raw_record
from ebbing.schemas import (
    AcceptedTurn,
    DeadLetter,
    DeadLetterState,
    Id,
    Invalid,
    ListedDeadLetter,
    Perform,
    Request,
    Turn,
    covers,
    decode,
    load_json,
    turn_key,
    validate,
)
from ebbing.stores import View
from ebbing.streams import Reader

from ..existing_store import existing_store
from ..settings import Settings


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


async def state_of(letter: DeadLetter, raw: bytes | None, is_request: bool, view: View) -> DeadLetterState:
    if not (user_id := letter.user_id or owner(raw)):
        return "open"
    if covers((await view.ledger(user_id)).erased, letter.origin):
        return "erased"
    try:
        read = message(letter, raw or b"", is_request)
    except Invalid:
        return "open"
    if isinstance(read, Turn):
        key = turn_key(user_id, read.session_id, str(read.turn_id))
        applied = (await applied_digests(view, user_id, [key])).get(key) == read.digest
    else:
        key = Perform(request=read, origin=letter.origin, at=letter.at).key
        applied = bool(await view.lookup(user_id, [key]))
    return "applied" if applied else "open"


async def reviewed(settings: Settings, letters: Sequence[DeadLetter]) -> list[ListedDeadLetter]:
    """A topic cannot give up one record, so each letter of a cluster is checked against the store."""
    if not letters:
        return []
    topics, found = settings.topics, []
    async with AsyncExitStack() as stack:
        view = await existing_store(settings, stack)
        reader = await stack.enter_async_context(Reader(settings.connection))
        for letter in letters:
            is_request, raw = letter.origin.topic == topics["requests"], raw_record(letter)
            markable = is_request or letter.origin.topic in topics.turn_topics
            if raw is None and markable:
                raw = await reader.value_at(letter.origin)
            state, user_id = await state_of(letter, raw, is_request, view), letter.user_id or owner(raw)
            # An erase marker says nothing of a query's place, so any erase may have come after it.
            doubtful = user_id and not markable and (await view.ledger(user_id)).erased
            record = letter.record if state == "open" and not doubtful else None
            fields = {"user_id": user_id, "record": record, "state": state}
            found.append(as_shown(ListedDeadLetter(**dict(letter) | fields)))
    return found
