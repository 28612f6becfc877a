"""The single-valued things that a clause can give a value to: a home, an employer, "my X"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from . import vocabulary as known
from .clauses import ME, Clause
from .wording import stem, word_set

Words = tuple[str, ...]
Names = frozenset[str]


class Value(NamedTuple):
    owner: str
    attribute: str
    words: Words
    sort: frozenset[str]
    """Values of different sorts can both hold: a day and an hour, a town and a country."""
    rest: Words = ()
    """What else the clause says."""
    changed: bool = False


_STOPS = (
    "with|in|on|at|for|since|from|as|to|because|when|while|after|before|during|until|and|but|not|last|this"
    r"|next|yesterday|today|about|near|where|which|who|that|over|full time|part time|;|(?:\S+ ){1,4}?ago"
)
_VALUE = rf"(?P<value>\S+(?: (?!(?:{_STOPS})(?!\S))\S+){{0,6}})"
_THEN = r"(?=$| (?:today|yesterday|last|this|on|for|since|\d+|a|, not|;)(?!\S))"
_AS = r"(?: as .{1,40}?)?"
_MOVED = (
    r"(?:moved|relocated|made the move)(?: (?:back|home|house|over|out|up|down|here))*(?: from .{1,30}?)?"
)
_HIRED = (
    r"(?:(?:got|started|took|landed|accepted|found|have) (?:a|my) new (?:job|role|position)|(?:got|was) hired"
    r"|(?:got|started|took|landed|found) a job|started work(?:ing)?|(?:switched|changed) jobs(?: ,)?)"
)
_STATUS = "single|married|engaged|divorced|widowed|separated"
_DIET = "vegan|vegetarian|pescatarian"
_ADOPTS = "be|went|gone|became|become|turned|(?:be )?(?:trying|going|following|follows?|on)|switched to"
# The attribute, whether the wording itself tells of a change, and the wording.
_FORMS = [
    (attribute, changed, re.compile(rf"{form}(?P<rest>(?: .*)?)"))
    for attribute, changed, form in [
        ("home", False, rf"(?:be )?(?:back )?live in {_VALUE}"),
        ("home", True, rf"(?:{_MOVED} to|settled in) {_VALUE}"),
        ("address", False, rf"(?:lives? at|{_MOVED} to) (?=\d){_VALUE}"),
        ("employer", False, rf"(?:be )?work(?:s|ing)? (?:at|in(?= an? )) {_VALUE}"),
        ("employer", False, rf"(?:have a job|(?:works?|be working) as .{{1,40}}?) (?:at|with|for) {_VALUE}"),
        ("employer", True, rf"{_HIRED}{_AS} (?:at|with|by|for|to) {_VALUE}"),
        ("employer", True, rf"(?:joined|started at) {_VALUE}(?= as an? )"),
        ("job", False, rf"(?:works?|be working|be employed) as {_VALUE}"),
        ("job", True, rf"(?:retrained|{_HIRED}|(?:got |was )?promoted) (?:as|(?<=promoted )to) {_VALUE}"),
        ("age", False, rf"(?:be|turned) (?P<value>\d\d?)(?: years old)?{_THEN}"),
        (
            "marital status",
            False,
            rf"(?:be|got) (?:happily |newly )?(?P<value>{_STATUS})(?: (?:to|from) (?!my )\w+)?{_THEN}",
        ),
        ("diet", False, rf"(?:{_ADOPTS}) (?:a |fully )?(?P<value>{_DIET})(?: diet)?{_THEN}"),
        ("car", False, r"drives? (?P<value>an? \S+(?: \S+){0,2})"),
    ]
]
_PROFESSION = re.compile(rf"(be|became|become) (?=an? ){_VALUE}(?: (?:at|for) (?P<employer>.+)|(?P<rest>.*))")
_COPULA = re.compile(
    r"(?:(?P<change>(?:was |got |be |been )?(?:changed|moved|rescheduled|pushed|raised|increased|dropped"
    r"|(?:went|gone) (?:up|down))(?: back)?(?: from .{1,30}?)? (?:to|for))|be) "
    r"(?P<value>.+?)(?P<rest>(?: , not | ; | and | but | because ).*)?"
)
_CHANGED_MY = re.compile(
    r"(?:changed|moved|rescheduled|raised|increased|lowered|upped) (my .{1,40}?) (to .+)"
)
_NOT_A_NAME = re.compile(
    r"(?:\w+ing|\w+ly|\w{3,}ed|in|on|at|from|so|very|too|not|out|back|about|hard|easy|long|full|down|wrong"
    r"|great|good|bad|pretty|quite|always|also|what|when|because|over|off|here|there)\b"
)
_HOUR = re.compile(r"\b(?:[ap]m|noon|at \d)|\d:\d")
_TITLES = word_set("named dr mr mrs ms doctor")
_ARTICLES = word_set("a an the my our his her , ;")


def _words(text: str) -> Words:
    return tuple(word for word in text.split() if word not in _ARTICLES)


def _place(owner: str, attribute: str, text: str, rest: Words, names: Names) -> Iterator[Value]:
    """After a comma comes the region ("Salem, Oregon") or something else ("Salem, two kids")."""
    text, _, tail = text.partition(" ,")
    words, after = _words(text), _words(tail)
    if not words or words[0] in known.NOT_PLACES or words[0].isdigit():
        return
    if words[-1] in known.WITHIN_WORKPLACES and (attribute == "home" or words[0] != "post"):
        return
    place = " ".join(words)
    if attribute == "home" and place in known.REGIONS:
        sort = "region"
    elif text.split()[0] in _ARTICLES and names.isdisjoint(words):
        sort = f"a {words[-1]}" if attribute == "home" else "description"
    else:
        sort = "name"
    if names.issuperset(after) or " ".join(after) in known.REGIONS:
        words, after = words + after, ()
    yield Value(owner, attribute, words, frozenset([sort]), after + rest)


def _job(owner: str, words: Words, rest: Words) -> Value:
    return Value(owner, "job", words, frozenset(["role" if words[-1] in known.ROLES else "title"]), rest)


def _of_person(clause: Clause, names: Names) -> Iterator[Value]:
    owner = clause.subject
    for attribute, changed, form in _FORMS:
        if (found := form.fullmatch(clause.predicate)) and (words := _words(found["value"])):
            rest = _words(found["rest"])
            if attribute in ("home", "employer"):
                given = list(_place(owner, attribute, found["value"], rest, names))
            elif attribute == "job":
                given = [_job(owner, words, rest)]
            else:
                given = [
                    Value(owner, attribute, words, frozenset(["number"] * (attribute == "address")), rest)
                ]
            yield from (value._replace(changed=changed) for value in given)


def _of_profession(clause: Clause, names: Names) -> Iterator[Value]:
    """Only a known title counts: "a nurse" is a job, "a runner" and "a terrible cook" are not."""
    found = _PROFESSION.fullmatch(clause.predicate)
    if not found or not (words := _words(found["value"])) or not known.NOT_FOR_A_LIVING.isdisjoint(words):
        return
    if words[-1] in known.ROLES or any(words[-1] in family for family in known.OCCUPATIONS):
        rest = _words(found["rest"] or "")
        employers = list(_place(clause.subject, "employer", found["employer"] or "", (), names))
        yield _job(clause.subject, words, rest)._replace(changed=found[1] != "be")
        yield from employers


def _scheduled_sort(text: str) -> set[str]:
    words = set(text.split())
    sorts = {
        "date": words & known.MONTHS or re.search(r"(?:on|the) \d", text),
        "weekday": words & (known.WEEKDAYS | {"today", "tomorrow"}),
        "hour": _HOUR.search(text),
    }
    return {sort for sort, holds in sorts.items() if holds}


def _numbered_sort(head: str, words: Words) -> set[str]:
    """The unit is part of the sort: a commute is 40 minutes, and also 12 miles."""
    at = next((n for n, word in enumerate(words[:3]) if any(map(str.isdigit, word))), None)
    if at is None or (head in ("phone", "mobile", "cell") and sum(map(str.isdigit, "".join(words))) < 7):
        return set()
    unit = words[at + 1 : at + 2] if head != "address" else ()
    return {"number", *(stem(word) for word in unit if word.isalpha())}


def _sort_of_mine(thing: list[str], text: str, names: Names) -> set[str]:
    """Empty unless the value is of the sort that the thing has one of: a boss is Greg, and is also tall."""
    head, words = thing[-1], _words(text)
    if head in known.SCHEDULED:
        return _scheduled_sort(text)
    if head in known.NUMBERED:
        return _numbered_sort(head, words)
    if head in known.SOLE_PEOPLE:
        holds = len(words) <= 3 and (words[0] in _TITLES or names.issuperset(words))
    elif "favorite" in thing:
        holds = len(words) == 1 or words[0] in names or not _NOT_A_NAME.match(text)
    elif head == "email":
        holds = "@" in text
    elif head in known.NAMED:
        holds = len(words) <= 4 and (words[0] in names or not _NOT_A_NAME.match(text))
    else:
        holds = head in known.PAINTED and len(words) == 1 and words[0] in known.COLORS
    return {"name"} if holds else set()


def _owned(subject: str) -> tuple[str, str]:
    owner, _, thing = subject.rpartition(" 's ")
    if owner:
        return owner, thing
    return (ME, subject.removeprefix("my ")) if subject.startswith("my ") or subject == "home" else ("", "")


def _of_mine(clause: Clause, names: Names) -> Iterator[Value]:
    subject, predicate = clause.subject, clause.predicate
    if subject == ME and (active := _CHANGED_MY.match(predicate)):
        subject, predicate = active[1], f"changed {active[2]}"
    owner, thing = _owned(subject)
    found = _COPULA.fullmatch(predicate)
    if not (thing and found and _words(found["value"])) or known.SERIAL.intersection(thing.split()):
        return
    text, rest, changed = found["value"], _words(found["rest"] or ""), bool(found["change"])
    words = tuple(word for word in _words(text) if word not in ("on", "at", "in", "named"))
    nouns = re.split(r" (?:at|for|with|in|on|to|(?<=dose )of) ", thing)[0].split()
    if thing in ("employer", "home") and words and names.issuperset(words):
        yield from _place(owner, thing, " ".join(words), rest, names)
    elif thing in ("job", "occupation") and words and any(words[-1] in f for f in known.OCCUPATIONS):
        yield _job(owner, words, rest)
    elif words and (sort := _sort_of_mine(nouns, text, names)):
        yield Value(owner, " ".join(map(stem, _words(thing))), words, frozenset(sort), rest, changed)


def values(clause: Clause, names: Names) -> list[Value]:
    """`names` holds the statement's capitalised words, in lower case."""
    readers = (_of_person, _of_profession, _of_mine)
    found = {value.attribute: value for read in readers for value in read(clause, names)}
    return [value._replace(changed=value.changed or clause.changed) for value in found.values()]
