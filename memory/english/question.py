"""What the wording of a query says, apart from its embedding."""

import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from .dates import event_date
from .subjects import people
from .terms import content_words, terms

_ENDS_CHARS = 2_000
_DATED_CHARS = 300
_ABOUT_THE_PAST = re.compile(
    r"\b(?:did|was|were|used to|ago|before|previous(?:ly)?|former(?:ly)?|first|original(?:ly)?|ever)\b"
)
_STILL_OPEN = re.compile(r"\b(?:last|latest|recent(?:ly)?|now|current(?:ly)?)\b")
_ABOUT_THE_USER = re.compile(r"\babout (?:me|myself|(?:the|this) user)\b")
_ABOUT_ONESELF = re.compile(r"\b(?:i|me|my|mine|user)\b")
_ABOUT_ANYONE = re.compile(
    r"\b(?:family|relatives?|siblings?|parents?|kids?|child(?:ren)?|pets?|friends?|people|(?:any|some)(?:one|body)"
    r"|he|she|they|him|her|his|their)\b"
)
_SIMPLE_PRESENT = re.compile(r"\b(?:do i|am i(?! \w+ing)|(?:is|are|\w+['’]s) my)\b")
_ABOUT_OCCASIONS = re.compile(r"\b(?:when|need|have to|to.?do|plans|schedule|errands?|tasks?|last|next)\b")
_ASKING = frozenset(terms("know known remember recall tell told learned learnt everything far"))


class Question(NamedTuple):
    terms: list[str]
    period: tuple[date, date] | None
    """The first day of a period that it names, and the day after the last."""
    wants_the_latest: bool
    wants_everything: bool
    """It asks what is known of the user, and names no matter."""
    people: set[str] | None
    """If it is about the asker, the others whom it names ("my sister"). None if anyone may be meant."""
    wants_what_holds: bool
    """It asks what is so ("what do I drive?"), and not what happened or is to be done."""


def _period(text: str, moment: datetime) -> tuple[date, date] | None:
    """The calendar day, week, month or year around the date that the text names."""
    day = event_date(text, moment)
    if day is None or day.year > 9000:
        return None
    if not re.search(rf"(?<!\d)0?{day.day}(?:st|nd|rd|th)?\b(?! (?:week|month|year))", text):
        if re.search(r"\bweeks?\b", text):
            monday = day - timedelta(days=day.weekday())
            return monday, monday + timedelta(weeks=1)
        if re.search(rf"\b(?:month|{day:%b})", text, re.IGNORECASE):
            return day.replace(day=1), day + relativedelta(months=1, day=1)
        if re.search(rf"\b(?:year|{day.year})", text):
            return date(day.year, 1, 1), date(day.year + 1, 1, 1)
    return day, day + timedelta(days=1)


def read_question(text: str, moment: datetime) -> Question:
    """Of a long text, only the two ends are read: the request is at one of them."""
    if len(text) > 2 * _ENDS_CHARS:
        text = f"{text[:_ENDS_CHARS]} {text[-_ENDS_CHARS:]}"
    text = text.lower()
    period = _period(text, moment) if len(text) <= _DATED_CHARS else None
    looks_back = _ABOUT_THE_PAST.search(text) and not _STILL_OPEN.search(text)
    has_ended = period and period[1] <= moment.date()
    asked = set(terms(text))
    everything = asked <= _ASKING and _ABOUT_THE_USER.search(text) is not None
    own = _ABOUT_ONESELF.search(text) is not None
    named = people(content_words(text)) if own and not _ABOUT_ANYONE.search(text) else None
    latest = not (looks_back or has_ended)
    holds = (
        own and latest and not period and _SIMPLE_PRESENT.search(text) and not _ABOUT_OCCASIONS.search(text)
    )
    return Question(sorted(asked), period, latest, everything, named, bool(holds))
