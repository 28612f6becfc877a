"""A shallow parse of an English statement: its clauses, each with a subject and a polarity."""

import re
from collections.abc import Iterator
from typing import NamedTuple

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
_MARKS = word_set("now also not never quit ?")
_PREDICATE_MARKS = word_set("now also not never quit like")
_DOUBT = word_set("if would might may maybe perhaps probably wish suppose imagine pretend whether unless")
_PARTLY = re.compile(r"\bnot (?:very|that|too|so|only|always|often|sure|quite|yet|as|usually)\b")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^(?:do|have been|have(?= (?:\w+ed|\w+ing|gone|become|been)\b)|be(?= like\b)) ", ""),
        (r"^(?:have (?:an? |any )?|my |his |her |an? )(severe |mild |bad |serious )?(?:allerg(?:y|ies) to (.+)|(.+) allerg(?:y|ies))$", r"be \1allergic to \2\3"),
        (r"^be (severely|mildly|badly|seriously|very|deathly) allergic", "be severe allergic"),
        (r"^have (?:an? )?(.+?) (?:named|whose name be) ", r"have a \1 named "),
        (r"^like to ", "like "),
        (r"^be (\d+) years? old\b", r"be \1"),
    ]
]  # fmt: skip
_INVERTED = re.compile(r"^(.{1,60}?) be ((?:my|\w+ 's) (?:new )?(?:favorite|phone|email|manager|boss)\b.*)$")
_SILENT = word_set("the an a be of , any some very")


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
    first = words[0]
    if first in _SELF or first in PRONOUNS or first == "now" or _is_verb(first):
        return not first.endswith("ing")
    return any(_is_finite(word) and word not in ("not", "now") for word in words[1:5])


def _split(words: list[str]) -> Iterator[list[str]]:
    """An opening phrase ("last week, …") moves to the end of its clause."""
    start, opening = 0, list[str]()
    for n, word in enumerate(words):
        if n == start and word in _OPENERS:
            start += 1
        elif word in _SELF and 0 < n - start <= 6 and not any(map(_is_verb, words[start:n])):
            opening, start = opening + [w for w in words[start:n] if w not in _JOINERS], n
        elif word in _JOINERS and words[n + 1 :] and _begins_clause(words[n + 1 : n + 6]):
            if any(map(_is_verb, words[start:n])) or words[start] in _SELF:
                yield words[start:n] + opening
                start, opening = n + 1, []
    if words[start:]:
        yield words[start:] + opening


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
    return _INVERTED.sub(r"\2 be \1", " ".join(words)).split() if "be" in words else words


def _clause(words: list[str], speaker: str, inherited: str, doubtful: bool) -> Clause:
    marks = _MARKS.intersection(words) | ({"also"} if words[-1] == "too" else set())
    negations = sum(word in ("not", "never", "quit") for word in words)
    partly = bool(_PARTLY.search(" ".join(words)))
    words = _with_copula([word for word in words if word not in ("now", "also", "?")] or words)
    length = _subject_length(words)
    said = words[length:]
    # Only a negation before the main verb denies the clause: "by email, not by phone" affirms.
    opening = next((n for n, word in enumerate(said) if word not in _AUXILIARIES | _MARKS), len(said))
    denials = [word for word in said[:opening] if word in _MARKS]
    kept = [word for word in said[:opening] if word not in _MARKS] + said[opening:]
    predicate = " ".join(kept).removesuffix(" too").strip(" ,")
    if "quit" in denials:
        predicate = predicate.removeprefix("have ").replace("being ", "be ")
    if predicate.startswith("have no "):
        predicate, denials = "have " + predicate[8:], [*denials, "not"]
    for pattern, replacement in _REWRITES:
        predicate = pattern.sub(replacement, predicate)
    verb = predicate.partition(" ")[0]
    return Clause(
        subject=_subject(words[:length], speaker) or inherited,
        predicate=predicate,
        words=tuple(stem(word) for word in predicate.split() if word not in _SILENT),
        negated=len(denials) % 2 == 1,
        ended="quit" in denials or (bool(denials) and "now" in marks),
        changed="now" in marks or "new" in words[:4],
        additive="also" in marks,
        doubtful=doubtful or partly or "?" in marks or (negations > 1 and bool(denials)),
        past=verb in _IRREGULAR_PAST or (verb.endswith("ed") and not verb.endswith("eed")),
    )


def clauses(text: str, speaker: str | None) -> list[Clause]:
    words = plain(text)
    doubtful = not _DOUBT.isdisjoint(words) and ("may" not in words or "i may" in " ".join(words))
    parsed: list[Clause] = []
    for part in _split(words):
        inherited = parsed[-1].subject if parsed else ME
        parsed.append(_clause(part, (speaker or "").casefold(), inherited, doubtful))
    return parsed
