"""The names that files give to a turn's fields."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

# Where a record has two names for one field, the earlier wins.
_NAMES = {
    "user_id": "userid user customerid username",
    "role": "role from sender author speaker",
    "content": "content text message value body utterance",
    "turn_id": "turnid messageid",
    "session_id": "sessionid session conversationid threadid chatid",
    "agent_id": "agentid",
    "name": "name",
    "timestamp": "timestamp createdat createtime created sentat datetime date time ts",
    "timezone": "timezone",
    "metadata": "metadata",
    "schema_version": "schemaversion",
}
_CLOCK = re.compile(
    r"\s*([01]?\d|2[0-3])[:.][0-5]\d([:.]\d\d(\.\d+)?)?( ?[ap]m)?( ?(z|[+-]\d\d:?\d\d))?\s*", re.I
)


class DayAndTime(NamedTuple):
    """A timestamp that was written in two fields."""

    day: str
    time: str


def bare(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", name).lower()


@lru_cache(256)
def _recognise(names: tuple[str, ...]) -> dict[str, str]:
    given = {bare(name): name for name in reversed(names)}
    return {
        field: given[alias]
        for field, aliases in _NAMES.items()
        if (alias := next((alias for alias in aliases.split() if alias in given), None))
    }


def recognise(names: Iterable[str]) -> dict[str, str]:
    """For each field of a turn that is among them, the name that it goes by."""
    return _recognise(tuple(names))


def named_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record's values under a turn's field names. A date takes the time that stands apart from it."""
    names = recognise(record)
    fields = {field: record[name] for field, name in names.items()}
    if bare(names.get("timestamp", "")) == "date" and isinstance(day := fields["timestamp"], str):
        time = next((value for name, value in record.items() if bare(name) == "time"), None)
        if day and ":" not in day and isinstance(time, str) and _CLOCK.fullmatch(time):
            fields["timestamp"] = DayAndTime(day, time)
    return fields


def names_user_by_id(record: Mapping[str, Any]) -> bool:
    """Unlike `user` and `username`, which may be a display name that several people share."""
    name = recognise(record).get("user_id", "")
    return bare(name).endswith("id") and record[name] not in (None, "")
