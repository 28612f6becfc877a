"""What the wording of a query says, apart from its embedding."""

import re
from datetime import date, datetime
from typing import NamedTuple

from .calendar import MONTHS, WEEKDAYS
from .dates import Span, event_time, period_around
from .subjects import people
from .terms import content_words, terms

_ENDS_CHARS = 2_000
_DATED_CHARS = 300
_SHORT_CHARS = 80
_ABOUT_THE_PAST = re.compile(
    r"\b(?:did|was|were|used to|ago|before|previous(?:ly)?|former(?:ly)?|first|original(?:ly)?|ever)\b"
)
_STILL_OPEN = re.compile(r"\b(?:last|latest|recent(?:ly)?|now|current(?:ly)?)\b")
_ABOUT_THE_USER = re.compile(r"\b(?:me|myself|user|who am i|my profile)\b")
_ABOUT_ONESELF = re.compile(r"\b(?:i|me|my|mine|we|our|user)\b")
_ABOUT_ANYONE = re.compile(
    r"\b(?:family|relatives?|siblings?|parents?|kids?|child(?:ren)?|pets?|friends?|people|(?:any|some)(?:one|body)"
    r"|he|she|they|him|her|his|their)\b"
)
_SIMPLE_PRESENT = re.compile(r"\b(?:do i|am i(?! \w+ing)|(?:is|are|\w+['’]s) my)\b")
_ABOUT_OCCASIONS = re.compile(r"\b(?:when|need|have to|to.?do|plans|schedule|errands?|tasks?|last|next)\b")
_ROUGHLY = re.compile(r"\b(week|month|year)s? (?:ago|back)\b")
_ASKING = frozenset(
    terms("know known remember recall tell told learned learnt everything far give")
    + terms("summarise summarize summary describe profile overview")
)
_OF_A_PERIOD = frozenset(
    terms("happen go went get got plan event thing yesterday today tomorrow tonight last next ago day night")
    + terms(" ".join([*MONTHS, *WEEKDAYS, "week weekend month year one two three four five six few couple"]))
)
_FORMERLY = re.compile(
    r"\b(?:before(?=\W*$| (?:that|this|now|(?:i|we) (?:moved|changed|switched|left|started|joined)|moving|joining))"
    r"|previous(?:ly)?|former(?:ly)?|used? to|my (?:old|last|first)|originally|in the past|have i (?:ever|lived)"
    r"|antes|anterior\w*|früher\w*|vorher|avant|auparavant|раньше)\b|以前|之前"
)


class Language(NamedTuple):
    """What the embedder makes of a query."""

    multilingual: bool = False
    english: bool = True


ENGLISH = Language()


class Question(NamedTuple):
    terms: list[str]
    period: Span | None
    wants_the_latest: bool
    wants_everything: bool
    """It asks what is known of the user, and names no matter."""
    people: set[str] | None
    """If it is about the asker, the others whom it names ("my sister"). None if anyone may be meant."""
    wants_what_holds: bool
    """It asks what is so ("what do I drive?"), and not what happened or is to be done."""
    wants_former_values: bool
    wants_the_events: bool
    """It names a period, and no matter."""
    asks_of_oneself: bool
    """It is short and in the first person, or not in English: its answer may share little with it."""


def _period(text: str, moment: datetime) -> Span | None:
    when = event_time(text, moment, past=True)
    if not isinstance(when, date):
        return when
    rough = _ROUGHLY.search(text)
    return period_around(when, rough[1]) if rough and when.year < 9000 else (when, when)


def read_question(text: str, moment: datetime, english: bool) -> Question:
    """Of a long text, only the two ends are read: the request is at one of them."""
    if len(text) > 2 * _ENDS_CHARS:
        text = f"{text[:_ENDS_CHARS]} {text[-_ENDS_CHARS:]}"
    text = text.lower()
    period = _period(text, moment) if len(text) <= _DATED_CHARS else None
    looks_back = _ABOUT_THE_PAST.search(text) and not _STILL_OPEN.search(text)
    has_ended = period and period[1] < moment.date()
    asked = set(terms(text))
    everything = asked <= _ASKING and _ABOUT_THE_USER.search(text) is not None
    own = _ABOUT_ONESELF.search(text) is not None
    named = people(content_words(text)) if own and not _ABOUT_ANYONE.search(text) else None
    latest = not (looks_back or has_ended)
    holds = (
        own and latest and not period and _SIMPLE_PRESENT.search(text) and not _ABOUT_OCCASIONS.search(text)
    )
    events = period is not None and all(term in _OF_A_PERIOD or term[0].isdigit() for term in asked)
    personal = len(text) <= _SHORT_CHARS and (own or not english)
    return Question(
        sorted(asked),
        period,
        latest,
        everything,
        named,
        bool(holds),
        bool(_FORMERLY.search(text)),
        events,
        personal,
    )
