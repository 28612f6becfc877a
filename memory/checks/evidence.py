"""Whether what an extractor read bears a fact out. It compares words, so it catches inventions, not nuances."""

import re
from enum import Enum, auto
from itertools import pairwise

from ebbing.schemas import Fact

from ..english.calendar import MONTHS, WEEKDAYS
from ..english.quotes import DANGER, gist, is_negative, words
from ..english.subjects import tells_of_change

_CALENDAR = gist(" ".join(WEEKDAYS + MONTHS))
_NAME = re.compile(r"(?<=[^\W\d] )[A-ZÀ-Þ][a-zß-ÿ]+")
_DANGER_WORD = re.compile(rf"(?:{DANGER.pattern})\w*", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d|\b\d\d?\.? (?:de )?\w+,? (?:de )?20\d\d|\w+ \d\d?, 20\d\d|20\d\d(?:年\d+月(?:\d+日)?)?"
)
_NOT = frozenset(words("not never don't doesn't didn't isn't aren't wasn't haven't hasn't can't won't"))
_SHORT_ANSWER_WORDS = 12
_LONGEST_ABBREVIATION = 5


class Evidence(Enum):
    NONE = auto()
    """The fact has nothing to do with the words quoted for it."""
    GARBLED = auto()
    """It is about them, but reverses them or swaps a name."""
    SOUND = auto()


def _abbreviates(short: str, word: str) -> bool:
    letters = iter(word)
    return short[0] == word[0] and all(letter in letters for letter in short)


def _spelt_out(fact: str, said: str) -> frozenset[str]:
    """The words of the fact that a short word may stand for: "bf", "Manc", "NYC"."""
    full = words(fact)
    initials, found = "".join(word[0] for word in full), list[str]()
    for short in {word for word in words(said) if 1 < len(word) <= _LONGEST_ABBREVIATION and gist(word)}:
        found += [word for word in full if _abbreviates(short, word)]
        if (start := initials.find(short)) >= 0:
            found += full[start : start + len(short)]
    return gist(" ".join(found))


def _reverses(said: str, fact: str) -> bool:
    """The fact affirms a word that the user only denied."""
    pairs = list(pairwise(["", *words(said)]))
    denied = gist(" ".join(word for before, word in pairs if before in _NOT))
    affirmed = gist(" ".join(word for before, word in pairs if before not in _NOT))
    return not is_negative(fact) and bool((denied - affirmed - gist("wait forget believe only")) & gist(fact))


def _swaps_number(quote: str, fact: str, read: str, rest: frozenset[str]) -> bool:
    """The fact has a number that nobody gave, in the place of one that the user did."""
    given, stated = set(_DIGITS.findall(quote)), set(_DIGITS.findall(_DATE.sub(" ", fact).replace(",", "")))
    thousands = {f"{number}000" for number in re.findall(r"(?i)(\d+) ?k\b", quote)}
    known = {*_DIGITS.findall(read), *_DIGITS.findall(read.replace(",", "")), *thousands, *rest}
    return bool(stated - known) and bool(given - set(_DIGITS.findall(fact)))


def _names(text: str) -> frozenset[str]:
    return gist(" ".join(_NAME.findall(text))) - _CALENDAR


def _resembles(name: str, known: frozenset[str]) -> bool:
    """A name may be inflected: "Kuba", "Kubę"."""
    return any(word[:3] == name[:3] for word in known)


def evidence(fact: Fact, said: str, question: str, rest: frozenset[str]) -> Evidence:
    """`said` is the text around the quote, `question` the message before, and `rest` the gist of all else read."""
    quote = fact.quote or said
    if fact.fact == quote:
        return Evidence.SOUND
    claimed = gist(fact.fact) - gist(fact.speaker or "") - _CALENDAR or gist(fact.fact)
    own, asked = gist(said) | _spelt_out(fact.fact, quote), gist(question)
    known = own | asked | rest | gist(fact.speaker or "")
    # "Yes" and "I sold it" lean on what came before, and may share no word with their fact.
    answers = len(words(quote)) <= _SHORT_ANSWER_WORDS and claimed & asked
    refers_back = gist(quote) and 2 * len(claimed & known) >= len(claimed) > 0
    if not (claimed & own or answers or refers_back):
        return Evidence.NONE
    if fact.safety and not gist(_DANGER_WORD.sub(" ", fact.fact)) & known and claimed - known:
        return Evidence.GARBLED  # an allergy, but to something else
    invented = any(not _resembles(name, known) for name in _names(fact.fact) - known)
    reversed_ = _reverses(quote, fact.fact) and not tells_of_change(fact)
    if (
        reversed_
        or _swaps_number(quote, fact.fact, f"{said} {question}", rest)
        or (invented and 2 * len(claimed & known) <= len(claimed))
    ):
        return Evidence.GARBLED
    return Evidence.SOUND
