"""Times as files and people write them. One that can be read in two ways is refused."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from ebbing.schemas import Invalid, Moment, validate

_NUMBER = re.compile(r"-?\d+([.,]\d+)?(e[+-]?\d+)?", re.IGNORECASE)
_EPOCH = re.compile(r"\d{9,13}(\.\d+)?")
_COMPACT = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")
_DOTTED_TIME = re.compile(r"(?<=\d[ T])(\d\d?)\.(\d\d)(?:\.(\d\d))?(?![\d.])")
_MAY_BE_YEAR_FIRST = re.compile(r"\d\d-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(?!\d)")
_COLON_TIME = re.compile(r"(?<![\d+-])\d\d?:\d\d")
_YEAR_FIRST = re.compile(r"\d{4}")
# dateutil reads GMT+2 as POSIX does, two hours west; everybody else means east.
_ZONE_NOISE = re.compile(r"(GMT|UTC)(?=[+-]\d)|\s*\([^)]*\)$")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)  # noqa: DTZ001 - the zone is the calendar's


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name:
        raise Invalid(f"the zone {name} is not the same everywhere: write an offset, such as +02:00")
    return None


@dataclass(frozen=True)
class Calendar:
    """What a time leaves unsaid: whether 01/02 begins with the day, and the zone."""

    day_first: bool | None = None
    zone: tzinfo = UTC

    def read(self, value: object) -> datetime:
        text = str(value).strip()
        try:
            if _EPOCH.fullmatch(text) and not _COMPACT.fullmatch(text):
                return validate(Moment, float(text))
            if _NUMBER.fullmatch(text) and not _COMPACT.fullmatch(text):
                raise Invalid("not epoch seconds or milliseconds in full: write it as 2025-01-31 14:00")
            moment = self._parse(text)
        except (ValueError, OverflowError):
            raise Invalid("not a date: write it as 2025-01-31 14:00") from None
        return moment if moment.tzinfo else moment.replace(tzinfo=self.zone)

    def _parse(self, text: str) -> datetime:
        if self.day_first is None and _MAY_BE_YEAR_FIRST.match(text):
            raise Invalid(
                f"{text} may begin with its year: write that in full, or pass --day-first or --month-first"
            )
        if not _COLON_TIME.search(text):  # to both parsers the dot of 10.15 begins a fraction
            text = _DOTTED_TIME.sub(lambda time: ":".join(filter(None, time.groups())), text)
        try:
            return parser.parse(text) if _COMPACT.fullmatch(text) else datetime.fromisoformat(text)
        except ValueError:
            text = _ZONE_NOISE.sub("", text)
        orders = [False, True] if self.day_first is None else [self.day_first]
        readings = [
            {parser.parse(text, default=default, dayfirst=order, tzinfos=_zone) for default in _DEFAULTS}
            for order in ([False] if _YEAR_FIRST.match(text) else orders)
        ]
        if len(readings[0]) > 1:
            raise Invalid(f"{text} lacks a year, a month or a day")
        if readings[0] != readings[-1]:
            raise Invalid(f"{text} can be read in two ways: pass --day-first or --month-first")
        return readings[0].pop()
