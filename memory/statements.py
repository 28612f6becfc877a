"""How a newer statement stands to an older one, by rules that would rather keep both than guess."""

import re
from functools import lru_cache
from typing import NamedTuple

from ebbing.schemas import Fact

from . import vocabulary as known
from .attributes import Value, values
from .clauses import PRONOUNS, Clause, clauses
from .contradictions import WHEN, denies, recounts, redoses, replaces, same_value, swaps
from .relation import Relation
from .wording import stem, word_set

_LONGEST_PARSED = 400
_RELATED_COSINE = 0.45
_CLOSE_COSINE = 0.7
_PARAPHRASE_COSINE = 0.88
_CAPITALISED = re.compile(r"(?<=\s)[A-ZÀ-ÖØ-Þ][\w&]+")
_ENDING = re.compile(
    r"\b(?:gave|given|sold|lost|died|passed away|broke|split|left|leaving|cancel+ed|finished|returned|rid"
    r"|stolen|switched|changed|moved|moving|replaced|traded|dropped|ended|closed|fired|laid off|retired"
    r"|graduated|recovered|rescheduled|postponed|over|off|divorced)\b"
)
_REMARK = re.compile(
    r"(?:be (?:so |very )?(?:great|lovely|happy|excited|nice|amazing)|like it(?: here| there)?)$"
)
_VAGUE = word_set("i my me it to in on at for with and that this have like get go so you your 's was")
_LEAVING = re.compile(r"(?:left|moved (?:out of|away from)|(?:was|got) (?:fired|laid off) (?:from|by)) (.+)")


class _Claim(NamedTuple):
    clause: Clause
    values: list[Value]


@lru_cache(maxsize=1024)
def _parse(text: str, speaker: str | None) -> list[_Claim]:
    names = frozenset(map(str.casefold, _CAPITALISED.findall(text)))
    return [_Claim(clause, values(clause, names)) for clause in clauses(text, speaker)]


def _claims(fact: Fact) -> list[_Claim]:
    """A long text says too much for any rule to be sure of."""
    return _parse(fact.fact, fact.speaker) if len(fact.fact) <= _LONGEST_PARSED else []


def attribute_of(fact: Fact) -> str | None:
    """Whose single-valued thing it gives a value to, and which: `/i/home`, `ana/my sister/employer`."""
    value = next((v for claim in _claims(fact) if not claim.clause.doubtful for v in claim.values), None)
    if value is None or value.owner in PRONOUNS:
        return None
    return f"{(fact.speaker or '').casefold()}/{value.owner}/{value.attribute}"


def _repeats(old: _Claim, new: _Claim) -> bool:
    a, b = old.clause, new.clause
    if (a.negated, a.doubtful) != (b.negated, b.doubtful) or b.ended > a.ended:
        return False
    if (a.subject, a.words) == (b.subject, b.words):
        return True
    return (
        len(old.values) == len(new.values) > 0
        and b.past <= a.past
        and all(
            x[:2] == y[:2] and same_value(x, y) and y.rest in ((), x.rest)
            for x, y in zip(old.values, new.values, strict=True)
        )
    )


def _is_same(older: Fact, newer: Fact) -> bool:
    if newer.event_date not in (None, older.event_date):
        return False
    if older.fact.casefold().split() == newer.fact.casefold().split():
        return older.event_date == newer.event_date
    old, new = _claims(older), _claims(newer)
    return len(old) == len(new) > 0 and all(map(_repeats, old, new))


def _identifiable(subject: str, changed: bool) -> bool:
    """ "She" and "my friend" may be somebody else each time."""
    words = subject.split()
    if not words or words[0] in PRONOUNS or words[0] in ("a", "an", "another", "his", "her", "their", "1"):
        return False
    mine = words[1:] if words[0] == "my" else words[words.index("'s") + 1 :] if "'s" in words else None
    if not mine or mine[-1] in known.SOLE_PEOPLE:
        return True
    if mine[-1] in known.CLOSE_PEOPLE:
        return changed and "other" not in mine
    return mine[-1] not in known.MANY_PEOPLE


def _leaves(value: Value, new: Clause) -> bool:
    found = _LEAVING.match(new.predicate)
    if not found or value.owner != new.subject or value.attribute not in ("home", "employer"):
        return False
    place = [word for word in found[1].split() if word not in WHEN | {"the", "my", "job", "at", "a"}]
    return tuple(place) == value.words and (value.attribute == "employer" or "moved" in new.words)


def _ends(old: _Claim, new: _Claim) -> bool:
    a, b = old.clause, new.clause
    if a.doubtful or b.doubtful or b.additive:
        return False
    changed = b.changed or b.ended or any(value.changed for value in new.values)
    owner = old.values[0].owner if old.values else a.subject
    if not _identifiable(owner, changed) or "and" in a.words:
        return False
    if denies(a, b) or recounts(a, b) or redoses(a, b) or swaps(a, b):
        return True
    return (
        bool(old.values)
        and not (a.negated or b.negated)
        and all(
            (_leaves(value, b) or any(replaces(value, other) for other in new.values)) for value in old.values
        )
        and _says_no_more(old)
    )


def _says_no_more(claim: _Claim) -> bool:
    valued = {word for value in claim.values for word in value.words}
    rest = (word for value in claim.values for word in value.rest)
    return all(word in WHEN or word in valued or word.isdigit() or word in ("at", "as") for word in rest)


def _is_update(older: Fact, newer: Fact) -> bool:
    """Every clause must have ended, or a true one would be retired with the rest."""
    old = [claim for claim in _claims(older) if not _REMARK.match(claim.clause.predicate)] or _claims(older)
    new = _claims(newer)
    if not old or (newer.tier == "session" and older.tier != "session"):
        return False
    if older.safety:
        return all(any(_ends(a, b) and denies(a.clause, b.clause) for b in new) for a in old)
    return all(any(_ends(a, b) for b in new) and not any(_repeats(a, b) for b in new) for a in old)


def _topic(clause: Clause) -> set[str]:
    return {*map(stem, clause.subject.split()[1:]), *clause.words} - _VAGUE


def _may_end(old: _Claim, new: _Claim, cosine: float) -> bool:
    a, b = old.clause, new.clause
    if b.doubtful:
        return False
    if _ends(old, new):
        return True
    if any(x[:2] == y[:2] and not same_value(x, y) for x in old.values for y in new.values):
        return True
    turns = b.changed or a.negated != b.negated or bool(_ENDING.search(b.predicate))
    if turns and cosine >= _RELATED_COSINE and (old.values or _topic(a) & _topic(b)):
        return not a.past or bool(_topic(a) & _topic(b))
    return (
        a.subject == b.subject and cosine >= _CLOSE_COSINE and bool(old.values) and not (new.values or b.past)
    )


def relate(older: Fact, newer: Fact, cosine: float) -> Relation:
    """The cosine never decides that a memory goes. It only picks the pairs worth an LLM's opinion."""
    if (older.speaker or "").casefold() != (newer.speaker or "").casefold():
        return Relation.DISTINCT
    if _is_same(older, newer):
        return Relation.SAME
    if _is_update(older, newer):
        return Relation.UPDATE
    old, new = _claims(older), _claims(newer)
    if cosine >= _PARAPHRASE_COSINE or any(_may_end(a, b, cosine) for a in old for b in new):
        return Relation.UNCLEAR
    return Relation.DISTINCT
