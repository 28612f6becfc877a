"""A shallow parse of an English statement: its clauses, each with a subject and a polarity."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .vocabulary import WHEN
from .wording import plain, stem, word_set

ME = "i"
PRONOUNS = word_set("he she they it that this there you these those")
_SELF = word_set("i we user")
_AUXILIARIES = word_set("be have do was were had did will would can could should might may must")
_IRREGULAR_PAST = word_set(
    """was were had did went got saw met took made came bought sold ran won lost left gave began broke fell
    flew drove ate drank found told said spent wrote paid sent felt became slept swam taught kept"""
)
_VERBS = word_set(
    """live work like prefer want need take eat drink smoke play speak drive use go teach study run swim keep
    earn pay weigh move relocate start join turn switch change quit ride walk sleep wear make get think"""
)
_VERB_STEMS = frozenset(map(stem, _VERBS))
_JOINERS = word_set(", and but so because since while although then which")
_OPENERS = _JOINERS | word_set("well right sorry wait plus")
_REQUESTS = word_set("what where which who how any anything recommend suggest tell give help thanks")
_ADVERBIAL = WHEN | word_set(
    "now also every daily morning evening night at during weekends sometimes a the 1 2 3 4 5 6"
)
_FRAMES = word_set("in on at when as during after before once according")
_LIMITS = _FRAMES | word_set("but not only except until for part sometimes weekends also ?")
_DENIALS = word_set("not never quit")
_PREDICATE_MARKS = _DENIALS | word_set("now also like")
_DOUBT = word_set(
    """if would might maybe perhaps probably wish suppose imagine pretend whether unless
    assume say hypothetically kidding joking"""
)
_PARTLY = re.compile(r"\bnot (?:very|that|too|so|only|always|often|sure|quite|yet|as|usually)\b")
_SEVERITY = "(severe |mild |bad |serious )?"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^(?:do|have been|have(?= (?:\w+[^e]ed|gone|become|got|left)\b)|be(?= like\b)|can(?= speak)) ", ""),
        (rf"^(?:have|my|his|her)(?: an?| any)? {_SEVERITY}allerg(?:y|ies) to ", r"be \1allergic to "),
        (rf"^(?:have|my|his|her)(?: an?| any)? {_SEVERITY}(.+) allerg(?:y|ies)$", r"be \1allergic to \2"),
        (r"^be (?:severely|badly|seriously|very|deathly|bad|serious) allergic", "be severe allergic"),
        (r"^have (?:an? )?(.+?) (?:named|whose name be) ", r"have a \1 named "),
        (r"^be an? (?:big |huge )?(.+) fan$", r"like \1"),
        (r"^like to ", "like "),
        (r"^(smok\w+) cigarettes|^(drink\w*) alcohol", r"\1\2"),
        (r"^be (\d+) years? old\b", r"be \1"),
    ]
]
_INVERTED = re.compile(r"^(.{1,60}?) be ((?:my|\w+ 's) (?:new )?(?:favorite|phone|email|manager|boss)\b.*)$")
_SILENT = word_set("the an a be of , ; any some very")


class Clause(NamedTuple):
    subject: str
    """`i` for the speaker, however named; `my sister`, `alice`, `alice 's budget`."""
    predicate: str
    """Without its marks of polarity and change."""
    words: tuple[str, ...]
    negated: bool
    ended: bool
    changed: bool
    additive: bool
    doubtful: bool
    past: bool


def _is_verb(word: str) -> bool:
    return word in _AUXILIARIES or word in _IRREGULAR_PAST or _stem_of_verb(word) in _VERB_STEMS


def _stem_of_verb(word: str) -> str:
    return stem(word[:-2] + "ing" if word.endswith("ed") else word)


def _is_finite(word: str) -> bool:
    """After a noun, where "work" and "running" would be part of the subject."""
    inflected = word.endswith(("s", "ed")) and _is_verb(word)
    return inflected or word in _AUXILIARIES or word in _IRREGULAR_PAST or word in _PREDICATE_MARKS


def _begins_clause(words: list[str]) -> bool:
    first = words[0] if words else ""
    if first in _SELF or first in PRONOUNS or first in _REQUESTS or first == "now" or _is_verb(first):
        return not first.endswith("ing")
    return first != "," and any(_is_finite(word) and word not in ("not", "now") for word in words[1:5])


def _has_verb(words: list[str]) -> bool:
    return any(word in _SELF or _is_verb(word) for word in words)


def _is_turning_point(opening: list[str]) -> bool:
    """As in "after the merger", but not "after dinner"."""
    return opening[:2] in (["after", "the"], ["following", "the"]) and len(opening) > 2


def _after_opening(opening: list[str]) -> tuple[list[str], list[str]]:
    """What stands before a subject: as a fragment of its own, or as an ending for the clause."""
    words = [word for word in opening if word not in _JOINERS]
    if _ADVERBIAL.issuperset(word.removesuffix("s") if word.endswith("days") else word for word in words):
        return [], [";", *words]
    if _is_turning_point(opening):
        return [], ["now", ";", *words]
    if opening[-1] in (",", "and") and words[0] not in _FRAMES:
        return words, []
    # "Tom says I …" and "In the game, I …" are not the speaker's own claims.
    return [], [";", *words, "?"]


def _starts_subject(word: str, before: list[str]) -> bool:
    set_off = before == ["now"] or before[-1:] == [","] or _is_turning_point(before)
    return (word in _SELF or (word == "my" and set_off)) and bool(before) and not _has_verb(before)


def _ends_clause(said: list[str], joiner: str, following: list[str]) -> bool:
    """What trails an announced change is a remark on it ("now, best thing ever"), unless it limits it."""
    announced = joiner == "," and (said[-1:] == ["now"] or "quit" in said)
    remark = announced and _LIMITS.isdisjoint(following) and following[:2] not in (["too"], ["too", ","])
    return _has_verb(said) and (remark or _begins_clause(following))


def _split(words: list[str]) -> Iterator[list[str]]:
    start, ending = 0, list[str]()
    for n, word in enumerate(words):
        if n == start and word in _OPENERS:
            start += 1
        elif _starts_subject(word, words[start:n]):
            fragment, ending = _after_opening(words[start:n])
            yield from filter(None, [fragment])
            start = n
        elif word in _JOINERS and _ends_clause(words[start:n], word, words[n + 1 : n + 6]):
            yield words[start:n] + ending
            start, ending = n + 1, []
    if words[start:]:
        yield words[start:] + ending


def _subject_length(words: list[str]) -> int:
    if words[0] in _SELF or words[0] in PRONOUNS:
        if words[1:2] != ["'s"]:
            return 1
    elif words[0] in _PREDICATE_MARKS or (_is_verb(words[0]) and "be" not in words[1:4]):
        return 0
    for n, word in enumerate(words[1:12], 1):
        is_place_verb = word in ("live", "work") and words[n + 1 : n + 2] in (["in"], ["at"])
        if (_is_finite(word) or is_place_verb) and words[n - 1] not in ("my", "our", "'s"):
            return n
    return words.index("'s") + 2 if "'s" in words[:3] else 2 if words[0] in ("my", "our") else 1


def _subject(words: list[str], speaker: str) -> str:
    subject = " ".join(word for word in words if word not in ("new", "current", ","))
    for name in filter(None, ("user", "we", speaker, speaker.partition(" ")[0])):
        if subject == name:
            return ME
        subject = subject.replace(f"{name} 's ", "my ", 1) if subject.startswith(f"{name} 's ") else subject
    return "my" + subject[3:] if subject.startswith("our ") else subject


def _with_copula(words: list[str]) -> list[str]:
    """In "my name's Jo" the 's is the verb. "Blue is my favorite" is turned round."""
    if "'s" in words and not any(map(_is_finite, words)) and not {"live", "work"} & set(words):
        last = len(words) - 1 - words[::-1].index("'s")
        return [*words[:last], "be", *words[last + 1 :]]
    if "be" not in words:
        return words
    return _INVERTED.sub(r"\2 be \1", " ".join(words).replace(" 's name be ", " be named ")).split()


def _predicate(said: list[str]) -> tuple[str, list[str]]:
    """The predicate, and the negations taken from before its main verb: "by email, not by phone" affirms."""
    opening = next((n for n, word in enumerate(said) if word not in _AUXILIARIES | _DENIALS), len(said))
    denials = [word for word in said[:opening] if word in _DENIALS]
    kept = [word for word in said[:opening] if word not in _DENIALS] + said[opening:]
    predicate = " ".join(kept).strip(" ,;").removesuffix(" too").strip(" ,")
    if "quit" in denials:
        predicate = (
            predicate.removeprefix("have ").replace("being ", "be ").removesuffix(" but not").strip(" ,")
        )
    if predicate.startswith("have no "):
        predicate, denials = predicate.replace(" no ", " ", 1), [*denials, "not"]
    for pattern, replacement in _REWRITES:
        predicate = pattern.sub(replacement, predicate)
    return predicate, denials


def _clause(words: list[str], speaker: str, inherited: str, doubtful: bool) -> Clause:
    text = " ".join(words).strip(" ,")
    said = _with_copula([word for word in words if word not in ("now", "also", "?")] or words)
    length = _subject_length(said)
    predicate, denials = _predicate(said[length:])
    verb = predicate.partition(" ")[0]
    return Clause(
        subject=_subject(said[:length], speaker) or inherited,
        predicate=predicate,
        words=tuple(stem(word) for word in predicate.split() if word not in _SILENT),
        negated=len(denials) % 2 == 1,
        ended="quit" in denials or (bool(denials) and "now" in words),
        changed="now" in words or "new" in said[:length],
        additive="also" in words or text.endswith(" too"),
        doubtful=doubtful or "?" in words or len(denials) > 1 or bool(_PARTLY.search(text)),
        past=verb in _IRREGULAR_PAST or (verb.endswith("ed") and not verb.endswith("eed")),
    )


def clauses(text: str, speaker: str | None) -> list[Clause]:
    words = plain(text)
    doubtful = not _DOUBT.isdisjoint(words)
    parsed: list[Clause] = []
    for part in _split(words):
        inherited = parsed[-1].subject if parsed else ME
        parsed.append(_clause(part, (speaker or "").casefold(), inherited, doubtful))
    return parsed
