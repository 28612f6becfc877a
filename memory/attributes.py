"""The single-valued things that a clause can give a value to: a home, an employer, "my X"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from . import vocabulary as known
from .clauses import Clause
from .wording import stem, word_set


class Value(NamedTuple):
    owner: str
    attribute: str
    words: tuple[str, ...]
    sort: frozenset[str] = frozenset()
    """Values of different sorts can both hold: a day and an hour, a town and a country."""
    rest: tuple[str, ...] = ()
    """What else the clause says."""
    changed: bool = False


_STOPS = """with in on at for since from as to because when while after before during until and but last this
next yesterday today about near where which who that ago over"""
_VALUE = rf"(?P<value>(?:(?!(?:{'|'.join(_STOPS.split())}|an? (?:few|couple|month|year|while)|weekly ago|\d+ \w+ ago)\b)\S+ ?){{1,6}})"
_FORMS = [
    (attribute, re.compile(rf"(?:{form})(?P<rest>.*)"), changed)
    for attribute, changed, form in [
        ("home", False, rf"(?:be )?live in {_VALUE}"),
        ("home", True, rf"(?:(?:moved|relocated)(?: back| house| over| out| up| down| here)?(?: from .{{1,30}}?)? to|settled in) {_VALUE}"),
        ("employer", False, rf"(?:be )?work at {_VALUE}"),
        ("employer", False, rf"(?:have a job|(?:work|works|be working) as .{{1,40}}?) (?:at|with|for) {_VALUE}"),
        ("employer", True, rf"(?:(?:got|started|took|landed|accepted|have) (?:a|my) new (?:job|role|position)|(?:got|started|took|landed) a job|started(?: work| working)?|got hired|(?:switched|changed) jobs ?,?)(?: as .{{1,40}}?)? (?:at|with|by|for|to) {_VALUE}"),
        ("job", False, rf"(?:work|works|be working|be employed) as {_VALUE}"),
        ("job", True, rf"(?:retrained|(?:got|started|have) a new job|got a job|started working|got promoted|was promoted) (?:as|to) {_VALUE}"),
        ("age", False, r"(?:be|turned) (?P<value>\d\d?)(?: years old)?(?=$| (?:today|yesterday|last|this|on|in) ?)"),
        ("marital status", False, r"(?:be|got|be getting(?= divorced)) (?:happily |newly )?(?P<value>single|married|engaged|divorced|widowed|separated)(?: (?:to|from) (?!my )\w+)?(?=$| (?:today|yesterday|last|this|on|for|since|\d|a ))"),
        ("diet", False, r"(?:be|went|gone|became|become|turned|(?:be )?(?:trying|going|following|follows?|on)|switched to) (?:a |fully )?(?P<value>vegan|vegetarian|pescatarian)(?: diet)?(?=$| (?:last|this|for|since|\d|a ))"),
        ("car", False, r"drives? (?P<value>an? \S+(?: \S+){0,2})$"),
    ]
]  # fmt: skip
_PROFESSION = re.compile(rf"(be|became|become) (?=an? ){_VALUE}(?:(?:at|for) (?P<employer>.+)|(?P<rest>.*))")
_COPULA = re.compile(
    r"(?:be |(?P<change>(?:was |got |be |been )?(?:changed|moved|rescheduled|pushed|raised|increased|dropped"
    r"|went up|gone up|went down|gone down)(?: back)?(?: from .{1,30}?)? (?:to|for) ))(?P<value>.+)"
)
_CHANGED_MY = re.compile(
    r"(?:changed|moved|rescheduled|raised|increased|lowered|upped) (my .{1,40}?) (to .+)"
)
_NOT_PLACES = word_set(
    """fear hope denial past moment team department desk room role position shift shifts plan version home
    night nights weekends fun free myself money living pace table seat floor office management sales hours"""
)
_NOT_A_NAME = re.compile(
    r"(?:\w+ing|\w+ly|\w{3,}ed|in|on|at|from|so|very|too|not|out|back|about|hard|easy|long|full|down|wrong"
    r"|great|good|bad|pretty|quite|always|also|what|when|because)\b"
)
_TITLES = word_set("named dr mr mrs ms doctor")
_ARTICLES = word_set("a an the my our his her ,")
_DAYS = known.MONTHS | known.WEEKDAYS | {"tomorrow", "today"}
_NONE = frozenset[str]()


def _words(text: str) -> tuple[str, ...]:
    return tuple(word for word in text.split() if word not in _ARTICLES)


def _place_sort(text: str, attribute: str, names: frozenset[str]) -> frozenset[str]:
    words = _words(text)
    if attribute == "home" and (" ".join(words) in known.REGIONS or words[-1] in known.REGIONS):
        return frozenset(["region"] if " ".join(words) in known.REGIONS else ["region", "name"])
    described = text.split()[0] in _ARTICLES and names.isdisjoint(words)
    if attribute == "home" and described:
        return frozenset([f"a {words[-1]}"])
    return frozenset(["description" if described else "name"])


def _job_sort(words: tuple[str, ...]) -> frozenset[str]:
    return frozenset(["role"] if words[-1] in known.ROLES else ["occupation"])


def _of_person(clause: Clause, names: frozenset[str]) -> Iterator[Value]:
    for attribute, form, changed in _FORMS:
        if (found := form.match(clause.predicate)) and (words := _words(found["value"])):
            sort = _job_sort(words) if attribute == "job" else _NONE
            if attribute in ("home", "employer"):
                if words[-1] in _NOT_PLACES or words[0].isdigit():
                    continue
                sort = _place_sort(found["value"], attribute, names)
            yield Value(clause.subject, attribute, words, sort, _words(found["rest"]), changed)
    if (found := _PROFESSION.match(clause.predicate)) and (words := _words(found["value"])):
        if words[-1] in known.ROLES or any(words[-1] in family for family in known.OCCUPATIONS):
            rest = _words(found["rest"] or "")
            yield Value(clause.subject, "job", words, _job_sort(words), rest, found[1] != "be")
            if employer := _words(found["employer"] or ""):
                yield Value(clause.subject, "employer", employer, _place_sort(found["employer"], "", names))


def _has_digit(words: tuple[str, ...]) -> bool:
    return any(character.isdigit() for word in words for character in word)


def _sort_of_mine(thing: list[str], text: str, names: frozenset[str]) -> set[str]:
    """Empty unless the value is of the sort that the thing has one of: a boss is Greg, and is also tall."""
    head, words = thing[-1], _words(text)
    if head in known.SCHEDULED:
        hour = any(word in ("am", "pm", "noon") or ":" in word for word in words) or re.search(r"at \d", text)
        return {sort for sort, holds in (("day", _DAYS & set(words) or re.search(r"(?:on|the) \d", text)), ("hour", hour)) if holds}  # fmt: skip
    if head in known.NUMBERED and _has_digit(words[:3]):
        return {"number"} if head not in ("phone", "mobile", "cell") or len(words[0]) > 6 else set()
    if head in known.SOLE_PEOPLE:
        return {"name"} if len(words) <= 3 and (words[0] in _TITLES or names.issuperset(words)) else set()
    if "favorite" in thing:
        return {"name"} if len(words) == 1 or words[0] in names or not _NOT_A_NAME.match(text) else set()
    if head == "email":
        return {"name"} if "@" in text else set()
    if head in known.NAMED:
        return {"name"} if len(words) <= 4 and (words[0] in names or not _NOT_A_NAME.match(text)) else set()
    return {"color"} if len(words) == 1 and words[0] in known.COLORS and not head.endswith("s") else set()


def _of_mine(clause: Clause, names: frozenset[str]) -> Iterator[Value]:
    subject, predicate = clause.subject, clause.predicate
    if subject == "i" and (active := _CHANGED_MY.match(predicate)):
        subject, predicate = active[1], f"changed {active[2]}"
    owner, _, thing = subject.rpartition(" 's ")
    if not owner and subject.startswith("my "):
        owner, thing = "i", subject[3:]
    found = _COPULA.match(predicate)
    if not (owner and found and _words(found["value"])) or known.SERIAL & set(thing.split()):
        return
    text, changed = found["value"], bool(found["change"])
    words = tuple(word for word in _words(text) if word not in ("on", "at", "named"))
    nouns = re.split(r" (?:at|for|with|in|on|to) ", thing)[0].split()
    if thing == "employer" or (thing == "home" and text.startswith("in ")):
        words = _words(text.removeprefix("in "))
        if words and names.issuperset(words):
            yield Value(owner, thing, words, _place_sort(" ".join(words), thing, names))
    elif words and (sort := _sort_of_mine(nouns, text, names)):
        yield Value(owner, " ".join(map(stem, _words(thing))), words, frozenset(sort), (), changed)


def values(clause: Clause, names: frozenset[str]) -> list[Value]:
    """`names` holds the statement's capitalised words, in lower case."""
    found = {value.attribute: value for value in (*_of_person(clause, names), *_of_mine(clause, names))}
    return [value._replace(changed=value.changed or clause.changed) for value in found.values()]
