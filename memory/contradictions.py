"""The few ways in which a newer clause surely ends an older one."""

import re

from . import vocabulary as known
from .attributes import Value
from .clauses import Clause
from .wording import stem, word_set


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


# What may follow a value without being a fact of its own.
WHEN = (
    word_set(
        """for since last this ago about over in on few couple of while day days week weeks weekly month months
        year years yesterday today full time long good work big news quick so"""
    )
    | known.MONTHS
    | known.WEEKDAYS
)
# A value that holds only sometimes, or held long ago, leaves room for another.
_LIMITED = re.compile(
    r"\b(?:part|weekends?|weekdays|summers?|winters?|during|sometimes|temporarily|side|second|when|until|next"
    r"|\w+days|evenings|nights|mornings|game|dream|story|kid|once|before|originally|half|years ago"
    r"|(?<!since )(?:19|20)\d\d|for (?:\d+ )?(?:days?|weeks?|weekly))\b"
)
_HOW_OFTEN = _stems("daily weekly every morning evening night day regularly often usually always severe mild")
_LIGHT_VERBS = _stems("drink eat play do take go use have to on work at job my his her")
_COUNTED = _stems(
    "have take earn make pay weigh work sleep drink run walk swim smoke spend manage need cycle"
)
_DOSE = re.compile(r"(\d[\d.]*) (?:mg|mcg|ml|units?|iu)\b")
_DOSE_WORDS = _stems(
    """take taking on my his her dose dosage mg mcg ml unit iu daily doctor gp to from up down at go gone went
    raised increased upped lowered reduced decreased changed doubled halved bumped cut switched dropped put me
    prescribed was been got time has have instead"""
)
_DOSE_CHANGE = re.compile(r"\b(?:to|on) \d")
_CONTRAST = re.compile(
    r"(.+?) (?:, )?(?:over|rather than|instead of|more than|better than|than|and not|not) (.+)"
)
_PREFERENCE = re.compile(r"(prefer .+?) to (.+)")
_CHOOSING = _stems("prefer like want to by be")
_UNMARRIED = word_set("single divorced widowed separated")


def _numeric(word: str) -> bool:
    return word.lstrip("$€£").replace(".", "", 1).isdigit()


def _initials(words: tuple[str, ...]) -> str:
    return "".join(word[0] for word in words) if len(words) > 1 else ""


def same_value(a: Value, b: Value) -> bool:
    return a.words == b.words or (_initials(a.words),) == b.words or (_initials(b.words),) == a.words


def _compatible(a: Value, b: Value) -> bool:
    """One may be the other said more exactly, or by another name."""
    first, second = set(a.words), set(b.words)
    if first <= second or second <= first or same_value(a, b):
        return True
    if a.attribute == "job":
        related = any({a.words[-1], b.words[-1]} <= family for family in known.OCCUPATIONS)
        return related and not b.changed
    if a.attribute in ("home", "employer"):
        short, long = sorted((a.words, b.words), key=len)
        return len(short[0]) <= 3 and len(long) > 1 and short[0].startswith(_initials(long))
    return a.attribute == "marital status" and a.words[0] != "single" and first | second <= _UNMARRIED


def replaces(old: Value, new: Value) -> bool:
    if (old.owner, old.attribute) != (new.owner, new.attribute) or _compatible(old, new):
        return False
    if _LIMITED.search(" ".join(old.rest)) or _LIMITED.search(" ".join(new.rest)):
        return False
    if old.attribute == "home" and old.sort != new.sort:
        # A move to a new flat may stay in the town, and a move to a town may stay in the country.
        return new.changed and "name" in old.sort | new.sort and not any(" " in s for s in new.sort) and (old.sort != {"region"} or new.sort != {"name"})  # fmt: skip
    if old.attribute in ("employer", "job", "car") and (
        old.sort != new.sort or not old.sort or "role" in old.sort
    ):
        return new.changed
    return old.sort <= new.sort or (new.changed and "day" in new.sort)


def _activity(words: tuple[str, ...]) -> list[str]:
    """ "Quit coffee" ends "drinks coffee", and "quit teaching" ends "is a teacher"."""
    return [stem(word.removesuffix("er")) for word in words if word not in _LIGHT_VERBS]


def denies(old: Clause, new: Clause) -> bool:
    if old.subject != new.subject or old.negated == new.negated or not new.words:
        return False
    if old.negated:
        return old.words in (new.words, tuple(w for w in new.words if w not in _HOW_OFTEN)) and not (old.ended and old.past)  # fmt: skip
    if old.past or new.past:
        return False
    habit = tuple(word for word in old.words if word not in _HOW_OFTEN)
    if new.words in (old.words, habit):
        return True
    ending = tuple(word for word in new.words if word not in _ENDING_TIME and not word.isdigit())
    dosed = _DOSE.search(old.predicate)
    habit = tuple(word for word in habit if not (dosed and (word in _DOSE_WORDS or _numeric(word))))
    verbs = {clause.words[0] for clause in (old, new) if clause.words and clause.words[0] in _EXACT_VERBS}
    return new.ended and len(verbs) < 2 and bool(_activity(ending)) and _activity(ending) == _activity(habit)


_ENDING_TIME = frozenset(map(stem, WHEN - {"today", "for", "this", "on", "work"} - known.WEEKDAYS))
_EXACT_VERBS = _stems("drink eat play use have work")


def recounts(old: Clause, new: Clause) -> bool:
    """The same standing quantity with another number. Labels, such as bus 12 or ticket 7, do not count."""
    if old.subject != new.subject or old.negated or new.negated or not old.words:
        return False
    before = ("have", "1", *old.words[1:]) if re.match(r"have an? \D", old.predicate) else old.words
    after = tuple(word for word in new.words if word not in ("about", "around", "only"))
    before = tuple(word for word in before if word not in ("about", "around", "only"))
    if len(before) != len(after) or before[0] not in _COUNTED or re.match(r"\w+ an? \d", new.predicate):
        return False
    places = [n for n, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]]
    if len(places) != 1 or not (_numeric(before[places[0]]) and _numeric(after[places[0]])):
        return False
    following = after[places[0] + 1 : places[0] + 2]
    return (places[0] == 1 and following not in (("am",), ("pm",))) or following == ("time",)


def _medicine(clause: Clause) -> set[str]:
    words = (*map(stem, clause.subject.split()), *clause.words)
    return {w for w in words if w not in _DOSE_WORDS and w not in _ENDING_TIME and not _numeric(w)} - {
        "i",
        "'s",
    }


def redoses(old: Clause, new: Clause) -> bool:
    before, after = _DOSE.findall(old.predicate), _DOSE.findall(new.predicate)
    if not (before and after) or old.negated or new.negated or before[-1] == after[-1]:
        return False
    if any(clause.past and not _DOSE_CHANGE.search(clause.predicate) for clause in (old, new)):
        return False
    medicine, other = _medicine(old), _medicine(new)
    said_to_change = new.changed or new.past
    return bool(other) and (medicine == other or (said_to_change and medicine - _HOW_OFTEN == other))


def _sides(clause: Clause) -> tuple[set[str], set[str]]:
    found = _CONTRAST.fullmatch(clause.predicate) or _PREFERENCE.fullmatch(clause.predicate)
    chosen, refused = found.groups() if found else (clause.predicate, "")
    return set(_stems(chosen) - _CHOOSING - {","}), set(_stems(refused) - _CHOOSING)


def swaps(old: Clause, new: Clause) -> bool:
    """Tea over coffee, and then coffee over tea."""
    if old.subject != new.subject or old.negated or new.negated or old.past or new.past:
        return False
    (was_chosen, was_refused), (chosen, refused) = _sides(old), _sides(new)
    if not was_refused or was_chosen == chosen:
        return False
    if not refused:
        return new.predicate.startswith("prefer ") and chosen == was_refused
    return was_chosen | was_refused == chosen | refused and was_refused <= chosen and refused <= was_chosen
