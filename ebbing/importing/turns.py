"""Any supported file as checked turns, each with an id that a second reading gives again."""

import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from cachetools import LRUCache

from ebbing.schemas import Invalid, Turn, digest, validate

from .conversations import messages
from .exports import is_header
from .fields import DayAndTime
from .files import Bad, Item
from .json_values import HEAD_LINES, json_values
from .moments import Calendar
from .tables import find_header, table_rows

_REPEATS_REMEMBERED = 10_000


class Placed(NamedTuple):
    where: str
    turn: Turn


def _items(text: TextIO) -> Iterator[Item | Bad]:
    head = list(islice(text, HEAD_LINES))
    if header := find_header(head):
        return table_rows(header, head, text)
    if any(line.lstrip().startswith(("{", "[")) for line in head) or not "".join(head).strip():
        return json_values(head, text)
    raise Invalid("this is not JSON, JSON Lines, or CSV with a header that names `role` and `content`")


class _Ids:
    """Hashes the checked turn, not its bytes, so that saving a file in another way changes no id."""

    def __init__(self) -> None:
        self._opening = ""
        self._repeats: LRUCache[str, int] = LRUCache(_REPEATS_REMEMBERED)

    def give(self, turn: Turn, position: tuple[int, int]) -> Turn:
        """A dated turn's place is its time. Another's is its position, in a file that opens as this one does."""
        moment = turn.timestamp and turn.timestamp.timestamp()
        record = digest(turn.digest, turn.session_id, turn.agent_id, turn.name, moment)
        self._opening = self._opening or record
        if turn.turn_id:
            return turn
        if moment is None:
            return turn.changed(turn_id=digest(record, self._opening, position))
        self._repeats[record] = self._repeats.get(record, 0) + 1
        return turn.changed(turn_id=digest(record, self._repeats[record]))


def _checked(fields: dict[str, Any], calendar: Calendar) -> Turn:
    if "user_id" not in fields and "role" in fields:
        raise Invalid("it names no user: give it a `user_id`, or pass --user")
    if "timestamp" in fields:
        try:
            fields["timestamp"] = calendar.read(fields["timestamp"])
        except Invalid as error:
            raise Invalid(f"timestamp: {error}") from None
    turn = validate(Turn, fields)
    # Editors and spreadsheets change these unseen. Ids are left alone: look-alikes are different users.
    return turn.changed(content=unicodedata.normalize("NFC", turn.content).replace("\xa0", " ").strip())


def _identified(fields: dict[str, Any], calendar: Calendar, ids: _Ids, position: tuple[int, int]) -> Turn:
    """Stores hold ids that were made without a `time` field, so it must stay out of them."""
    if not isinstance(apart := fields.get("timestamp"), DayAndTime):
        return ids.give(_checked(fields, calendar), position)
    timed = _checked(fields | {"timestamp": " ".join(apart)}, calendar)
    dated = ids.give(_checked(fields | {"timestamp": apart.day}, calendar), position)
    return dated.changed(timestamp=timed.timestamp)


def read_turns(text: TextIO, user_id: str | None, calendar: Calendar) -> Iterator[Placed | Bad]:
    """The format is told by content. `user_id` is for the records that name none.

    A file that is empty or of no known format raises `Invalid` at once, before anything is opened for it.
    """
    records = _read(text, user_id, calendar)
    if (first := next(records, None)) is None:
        raise Invalid("the file holds no turns")
    return chain([first], records)


def _read(text: TextIO, user_id: str | None, calendar: Calendar) -> Iterator[Placed | Bad]:
    ids, defaults = _Ids(), {"user_id": user_id} if user_id else {}
    for number, item in enumerate(_items(text)):
        if isinstance(item, Item) and is_header(item.value):
            raise Invalid("this is an export of memories: read it with `ebbing import`")
        for index, message in enumerate([item] if isinstance(item, Bad) else messages(item, defaults)):
            if isinstance(message, Bad):
                yield message
                continue
            try:
                yield Placed(message.where, _identified(message.value, calendar, ids, (number, index)))
            except Invalid as error:
                yield Bad(message.where, str(error))
