"""The few ways in which a newer clause surely ends an older one with the same subject."""

import re

from . import vocabulary as known
from .attributes import Value, Words
from .clauses import Clause
from .wording import stem, word_set


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


# A value that holds only sometimes, or held long ago, leaves room for another.
_LIMITED = re.compile(
    r"\b(?:part|weekends?|summers?|winters?|during|sometimes|temporarily|side|second|when|until|next|\w+days"
    r"|evenings|nights|mornings|game|dream|story|novel|kid|once|before|originally|half|years ago"
    r"|(?<!since )(?:19|20)\d\d|for (?:\d+ )?(?:days?|weeks?|weekly))\b"
)
_UNMARRIED = word_set("single divorced widowed separated")

_HOW_OFTEN = _stems("daily weekly every morning evening night day regularly often usually always severe mild")
_SINCE_WHEN = frozenset(map(stem, known.WHEN - known.WEEKDAYS - {"today", "for", "this", "on"}))
_CIRCUMSTANCE = _stems("on at in every with daily weekly")
_EXACT_VERBS = _stems("drink eat play use have work")
_LIGHT_VERBS = _EXACT_VERBS | _stems("do take go to on at job my his her")

_COUNTED = _stems(
    "have take earn make pay weigh work sleep drink eat run walk swim smoke spend manage need cycle go play train"
)
_ROUGHLY = _stems("about around only")
_DOSE = re.compile(r"(\d[\d.]*) (?:mg|mcg|ml|units?|iu)\b")
_DOSE_CHANGE = re.compile(r"\b(?:to|on) \d")
_DOSE_WORDS = _stems(
    """i 's take on my his her dose dosage mg mcg ml unit iu daily doctor gp to from up down at go gone went
    raised increased upped lowered reduced decreased changed doubled halved bumped cut switched dropped put me
    prescribed was been got time have only"""
)

_CONTRAST = re.compile(
    r"(.+?) (?:, )?(?:over|rather than|instead of|(?:more |better )?than|(?:and )?not) (.+)"
)
_PREFERENCE = re.compile(r"(prefer .+?) to (.+)")
_CHOOSING = _stems("prefer like want to by be ,")


def _numeric(word: str) -> bool:
    return word.lstrip("$€£").replace(".", "", 1).isdigit()


def _without(words: Words, unwanted: frozenset[str]) -> Words:
    return tuple(word for word in words if word not in unwanted)


def _initials(words: Words) -> str:
    return "".join(word[0] for word in words) if len(words) > 1 else ""


def same_value(a: Value, b: Value) -> bool:
    abbreviated = (_initials(a.words),) == b.words or (_initials(b.words),) == a.words
    return a.words == b.words or (abbreviated and a.attribute in ("home", "employer"))


def _compatible(old: Value, new: Value) -> bool:
    """One may be the other said more exactly, or by another name."""
    a, b = ({*value.words, *known.CITY_OF.get(value.words[0], ())} for value in (old, new))
    if a <= b or b <= a or same_value(old, new):
        return True
    if old.attribute == "job":
        return not new.changed and any({old.words[-1], new.words[-1]} <= jobs for jobs in known.OCCUPATIONS)
    if old.attribute in ("home", "employer"):
        short, long = sorted((old.words, new.words), key=len)
        return len(short[0]) <= 3 and len(long) > 1 and short[0].startswith(_initials(long))
    return old.attribute == "marital status" and "single" not in a and a | b <= _UNMARRIED


def replaces(old: Value, new: Value) -> bool:
    if (old.owner, old.attribute) != (new.owner, new.attribute) or _compatible(old, new):
        return False
    if _LIMITED.search(" ".join(old.rest)) or _LIMITED.search(" ".join(new.rest)):
        return False
    if old.attribute == "home" and old.sort != new.sort:
        # A move to "a bigger flat" may stay in the town.
        return new.changed and new.sort <= {"name", "region"}
    if old.attribute == "car" or "role" in old.sort | new.sort:
        return new.changed
    return old.sort <= new.sort or (new.changed and new.sort != {"hour"})


def _activity(words: Words) -> list[str]:
    """So that quitting "coffee" ends "drinks coffee", and quitting "teaching" ends "is a teacher"."""
    return [stem(word.removesuffix("er")).removesuffix("e") for word in _without(words, _LIGHT_VERBS)]


def _gives_up(old: Clause, new: Clause) -> bool:
    given_up = tuple(word for word in _without(new.words, _SINCE_WHEN) if not word.isdigit())
    habit = _without(old.words, _HOW_OFTEN)
    if not (given_up and habit):
        return False
    detail = _without(old.words[len(given_up) :], _ROUGHLY)[:1]
    if old.words[: len(given_up)] == given_up and all(w in _CIRCUMSTANCE or _numeric(w) for w in detail):
        return True
    if _DOSE.search(old.predicate):
        habit = tuple(word for word in _without(habit, _DOSE_WORDS) if not _numeric(word))
    other_verb = habit[:1] != given_up[:1] and _EXACT_VERBS.issuperset(habit[:1] + given_up[:1])
    return not other_verb and _activity(given_up) == _activity(habit) != []


def denies(old: Clause, new: Clause) -> bool:
    """What did not happen on one day says nothing about another, so the past is never denied."""
    if old.negated == new.negated or not new.words or old.past or new.past:
        return False
    affirmed, denied = (new, old) if old.negated else (old, new)
    if denied.words in (affirmed.words, _without(affirmed.words, _HOW_OFTEN)):
        return True
    return new.ended and _gives_up(old, new)


def recounts(old: Clause, new: Clause) -> bool:
    """The same standing quantity with another number. Labels, such as bus 12 or ticket 7, do not count."""
    before, after = _without(old.words, _ROUGHLY), _without(new.words, _ROUGHLY)
    if re.match(r"have an? \D", old.predicate):
        before = ("have", "1", *before[1:])
    if len(before) != len(after) or _COUNTED.isdisjoint(before[:1]) or re.match(r"\w+ an? \d", new.predicate):
        return False
    places = [n for n, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]]
    if len(places) != 1 or not (_numeric(before[places[0]]) and _numeric(after[places[0]])):
        return False
    following = "".join(after[places[0] + 1 : places[0] + 2])
    return (places[0] == 1 and following not in ("am", "pm")) or following == "time"


def _medicine(clause: Clause) -> set[str]:
    """With whoever takes it, and at what time of day."""
    words = (*map(stem, clause.subject.split()), *clause.words)
    return {word for word in _without(words, _DOSE_WORDS | _SINCE_WHEN) if not _numeric(word)}


def redoses(old: Clause, new: Clause) -> bool:
    before, after = _DOSE.findall(old.predicate), _DOSE.findall(new.predicate)
    if not (before and after) or before[-1] == after[-1]:
        return False
    if any(clause.past and not _DOSE_CHANGE.search(clause.predicate) for clause in (old, new)):
        return False
    medicine, other = _medicine(old), _medicine(new)
    said_to_change = new.changed or new.past
    return bool(other) and (medicine == other or (said_to_change and medicine - _HOW_OFTEN == other))


def _sides(clause: Clause) -> tuple[frozenset[str], frozenset[str]]:
    found = _CONTRAST.fullmatch(clause.predicate) or _PREFERENCE.fullmatch(clause.predicate)
    chosen, refused = found.groups() if found else (clause.predicate, "")
    return _stems(chosen) - _CHOOSING, _stems(refused) - _CHOOSING


def swaps(old: Clause, new: Clause, alike: bool) -> bool:
    """Tea over coffee, and then coffee over tea. `alike` says that the two are about the same choice."""
    (was_chosen, was_refused), (chosen, refused) = _sides(old), _sides(new)
    if old.past or new.past or was_chosen == chosen:
        return False
    if was_refused and refused:
        same_options = was_chosen | was_refused == chosen | refused
        return same_options and was_refused <= chosen and refused <= was_chosen
    if new.words[:1] != ("prefer",):
        return False
    if was_refused:
        return chosen == was_refused
    rival = refused == was_chosen or (new.changed and alike and len(old.words) == len(new.words))
    return old.words[:1] == ("prefer",) and rival
