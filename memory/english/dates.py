"""The day or the period that an English statement speaks of, counted from when it was made."""

import re
from collections.abc import Callable
from datetime import date, datetime
from typing import TypeVar

from dateutil.relativedelta import relativedelta, weekday

from ebbing.schemas import Fact

from .calendar import MONTHS, SHORT_MONTHS, WEEKDAYS

_NUMBERS = "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_COUNTS = {word: n for n, word in enumerate(_NUMBERS.split("|"), 1)} | {
    "a": 1,
    "an": 1,
    "a couple": 2,
    "a couple of": 2,
    "a few": 3,
    "twenty": 20,
    "thirty": 30,
}
_UNITS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "fortnight": relativedelta(weeks=2),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}
_NAMED_DAYS = {
    "day before yesterday": -2,
    "yesterday": -1,
    "last night": -1,
    "day after tomorrow": 2,
    "tomorrow": 1,
    "tmrw": 1,
}

_MONTH = rf"(?!may (?:be|have|not)\b)(?P<month>{'|'.join(MONTHS + SHORT_MONTHS)}|sept)\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_SPAN = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>{'|'.join(_UNITS)})s?"
_SIDE = r"(?P<side>last|past|next|coming|this)"

_DATE_WORDS = re.compile(r"day|night|morrow|tmrw|week|month|year|this |\d|" + "|".join(SHORT_MONTHS))
_FUTURE = re.compile(
    r"\b(?:will|going to|gonna|(?:needs?|have|has|got|wants?) to|plan\w*|due|until|by|booked|scheduled|is|are|am)\b"
    r"|['’](?:ll|m|re|ve got)\b"
)
# A participle ("getting married", "is booked", "having it cleaned") is no past tense.
_PAST = re.compile(
    r"\b(?:(?<!ing )(?<!ing it )(?<!\bbe )(?<!\bis )(?<!\bare )(?<!['’]m )(?!booked|scheduled)\w+[^e\W]ed"
    r"|(?<!ve )(?<!has )got(?! to\b)|was|were|had|did|been|went|saw|met|took|made|came|bought|sold|ran|won|lost|left"
    r"|gave|began|broke|fell|flew|drove|ate|found|told|said|spent|quit|born|wrote|paid|sent|felt|since"
    r"|became|brought|caught|heard|swam|threw|woke|split|sang|rode|slept|built|drank|taught|tore|stole|hurt)\b"
)

F = TypeVar("F", bound=Fact)
Span = tuple[date, date]
"""A first and a last day."""
Resolver = Callable[[re.Match[str], date, bool], date | Span | None]


def _is_past(text: str, position: int, otherwise: bool) -> bool:
    """The verb nearest before the date decides, or else the first one after it."""
    if text.endswith((" for ", " to ", " for the ", " to the "), 0, position):
        return False
    cues = sorted((found.end(), cue is _PAST) for cue in (_PAST, _FUTURE) for found in cue.finditer(text))
    before = [past for end, past in cues if end <= position]
    return before[-1] if before else cues[0][1] if cues else otherwise


def _looks_back(found: re.Match[str], past: bool) -> bool:
    side = found.groupdict().get("side")
    return side in ("last", "past") or (past and side not in ("next", "coming"))


def _month(name: str) -> int:
    return int(name) if name.isdigit() else SHORT_MONTHS.index(name[:3]) + 1


def _calendar_day(found: re.Match[str], today: date, past: bool) -> date:
    month, day = _month(found["month"]), int(found["day"])
    if found["year"]:
        return date(int(found["year"]), month, day)
    if past:
        return date(today.year - ((month, day) > (today.month, today.day)), month, day)
    return date(today.year + ((month, day) < (today.month, today.day)), month, day)


def _numeric(found: re.Match[str], today: date, past: bool) -> date | None:
    """3/4/2020 is March to some and April to others, so it gives no date."""
    month, day = sorted((int(found["a"]), int(found["b"])))
    return date(int(found["year"]), month, day) if day > 12 or day == month else None


def period_around(day: date, unit: str) -> Span:
    """The calendar week, month or year."""
    back = {"week": day.weekday(), "month": day.day - 1, "year": day.timetuple().tm_yday - 1}[unit]
    first = day - _UNITS["day"] * back
    return first, first + _UNITS[unit] - _UNITS["day"]


def _whole_month(found: re.Match[str], today: date, past: bool) -> Span:
    month, fields = _month(found["month"]), found.groupdict()
    if fields.get("year"):
        year = int(found["year"])
    elif _looks_back(found, past):
        year = today.year - (month > today.month or (month == today.month and found["side"] == "last"))
    else:
        year = today.year + (month < today.month or (month == today.month and found["side"] == "next"))
    return period_around(date(year, month, 1), "month")


def _whole_year(found: re.Match[str], today: date, past: bool) -> Span:
    return period_around(date(int(found["year"]), 1, 1), "year")


def _span(found: re.Match[str]) -> relativedelta:
    return _UNITS[found["unit"]] * (_COUNTS.get(found["count"]) or int(found["count"]))


def _weekday(found: re.Match[str], today: date, past: bool) -> date:
    name = found["name"]
    day = weekday(5 if name == "weekend" else WEEKDAYS.index(name))
    if week := found["week"]:
        return today + relativedelta(days=(7 if week == "next" else -7) - today.weekday(), weekday=day)
    if _looks_back(found, past):
        skip = 0 if found["side"] != "last" else 2 if name == "weekend" else 1
        return today + relativedelta(days=-skip, weekday=day(-1))
    if name == "weekend" and today.weekday() == 6 and found["side"] != "next":
        return today
    return today + relativedelta(days=int(found["side"] == "next"), weekday=day)


def _day_of_month(found: re.Match[str], today: date, past: bool) -> date:
    day = int(found["day"])
    months = -(day > today.day) if past else int(day < today.day)
    return (today + relativedelta(months=months)).replace(day=day)


def _adjacent(found: re.Match[str], today: date, past: bool) -> Span:
    return period_around(
        today + _UNITS[found["unit"]] * {"last": -1, "this": 0, "next": 1}[found["side"]], found["unit"]
    )


# The most exact form comes first.
_FORMS: list[tuple[str, Resolver]] = [
    (rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)", _calendar_day),
    (rf"(?P<a>\d\d?)[/.](?P<b>\d\d?)[/.]{_YEAR}", _numeric),
    (rf"{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?", _calendar_day),
    (rf"{_MONTH} (?:the )?{_DAY}(?:,? {_YEAR})?", _calendar_day),
    (rf"{_SPAN} (?:ago|back)\b", lambda found, today, _: today - _span(found)),
    (rf"{_SPAN} from (?:now|today)\b", lambda found, today, _: today + _span(found)),
    (rf"({'|'.join(_NAMED_DAYS)})\b", lambda found, today, _: today + _UNITS["day"] * _NAMED_DAYS[found[1]]),
    (rf"in (?:about |around )?{_SPAN}\b", lambda found, today, past: None if past else today + _span(found)),
    (
        rf"(?:{_SIDE} |(?P<habit>every (?:other )?|each |a ))?"
        rf"(?P<name>{'|'.join(WEEKDAYS)}|(?<=[st] )weekend|(?<=over the )weekend)\b"
        r"(?: (?P<week>next|last) week)?",
        lambda found, today, past: None if found["habit"] else _weekday(found, today, past),
    ),
    (rf"{_MONTH},? (?:of )?{_YEAR}", _whole_month),
    (rf"(?:{_SIDE}|in|since|until|by|of) (?:early |late |mid[- ])?{_MONTH}", _whole_month),
    (r"(?<!the )(?P<side>last|next|this) (?P<unit>week|month|year)\b", _adjacent),
    (rf"(?:in|since|until|(?:spring|summer|autumn|fall|winter)(?: of)?) {_YEAR}", _whole_year),
    (r"(?:on|by) the (?P<day>\d\d?)(?:st|nd|rd|th)\b(?= ?(?:$|[.,!?]|at |and |so ))", _day_of_month),
    (r"(?:today|tonight|this (?:morning|afternoon|evening))\b", lambda _, today, __: today),
]
_PATTERNS = [(re.compile(rf"\b{form}"), resolve) for form, resolve in _FORMS]


def event_time(text: str, at: datetime, past: bool = False) -> date | Span | None:
    """None for no time, an impossible one, or a recurring one ("on Sundays"). `past` counts if no verb tells."""
    text = text.lower()
    if not _DATE_WORDS.search(text):
        return None
    for pattern, resolve in _PATTERNS:
        if found := pattern.search(text):
            try:
                when = resolve(found, at.date(), _is_past(text, found.start(), past))
            except (ValueError, OverflowError):
                return None
            if when:
                return when
    return None


def dated(fact: F, when: date | Span | None) -> F:
    """A period never becomes one of its days."""
    if isinstance(when, date):
        return fact.changed(event_date=when, event_span=None)
    return fact.changed(event_date=None, event_span=when) if when else fact
