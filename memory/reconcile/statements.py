"""How a newer statement stands to an older one, by rules that would rather keep both than guess."""

import re
from typing import NamedTuple

from ebbing.schemas import Fact

from ..english import vocabulary as known
from ..english.attributes import Value, values
from ..english.clauses import PRONOUNS, Clause, clauses
from ..english.contradictions import denies, recounts, redoses, replaces, same_value, swaps
from ..english.wording import stem, word_set
from ..text_cache import text_cache
from .relation import Relation

_LONGEST_PARSED = 400
_UNRELATED_COSINE = 0.3
_RELATED_COSINE = 0.45
_ALIKE_COSINE = 0.65
_PARAPHRASE_COSINE = 0.88
_CAPITALISED = re.compile(r"(?<=\s)[A-ZÀ-ÖØ-Þ][\w&]+")
_TURNING = re.compile(
    r"\b(?:gave|given|sold|lost|died|passed away|broke|split|left|leaving|cancel+ed|finished|returned|rid"
    r"|stolen|switched|changed|move|moved|moving|replaced|traded|dropped|ended|closed|fired|laid off|retired"
    r"|graduated|recovered|rescheduled|postponed|divorced|joined|started|donated|threw|healed|cured)\b"
)
_LEAVING = re.compile(r"(?:left|moved (?:out of|away from)|(?:was|got) (?:fired|laid off) (?:from|by)) (.+)")
_REMARK = re.compile(r"(?:be (?:so |very )?(?:great|lovely|happy|excited|nice|amazing)|like it(?: t?here)?)$")
# People also move to Linux and to marketing. Only the classifier can tell those from a town.
_NOT_ABOUT_HOME = ("work", "preference")
_VAGUE = word_set("i my me it to in on at for with and that this have like get go so you your 's was")
_ANYBODY = PRONOUNS | word_set("a an another his her their 1")


class _Claim(NamedTuple):
    clause: Clause
    values: list[Value]


@text_cache(1024)
def _parse(text: str, speaker: str | None) -> list[_Claim]:
    names = frozenset(map(str.casefold, _CAPITALISED.findall(text)))
    return [_Claim(clause, values(clause, names)) for clause in clauses(text, speaker)]


def _claims(fact: Fact) -> list[_Claim]:
    """A long text says too much for any rule to be sure of."""
    return _parse(fact.fact, fact.speaker) if len(fact.fact) <= _LONGEST_PARSED else []


def _speaker(fact: Fact) -> str:
    return (fact.speaker or "").casefold()


def attribute_of(fact: Fact) -> str | None:
    """The speaker, the owner and the single-valued thing: `/i/home`, `ana/my sister/employer`."""
    value = next((v for claim in _claims(fact) if not claim.clause.doubtful for v in claim.values), None)
    if value is None or value.owner in PRONOUNS:
        return None
    return f"{_speaker(fact)}/{value.owner}/{value.attribute}"


def _same_words(a: Clause, b: Clause) -> bool:
    """Order matters ("from Rome to Oslo"), except in a closing pair ("French and German")."""
    swapped = (*b.words[:-3], *b.words[:-4:-1]) if b.words[-2:-1] == ("and",) else None
    return a.subject == b.subject and a.words in (b.words, swapped)


def _repeats(old: _Claim, new: _Claim) -> bool:
    a, b = old.clause, new.clause
    if (a.negated, a.doubtful) != (b.negated, b.doubtful) or b.ended > a.ended:
        return False
    return _same_words(a, b) or (
        len(old.values) == len(new.values) > 0
        and b.past <= a.past
        and len(b.words) <= len(a.words) + 2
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
    """A "she" or a "my friend" may be somebody else each time."""
    words = subject.split()
    if not words or words[0] in _ANYBODY:
        return False
    if words[0] != "my" and "'s" not in words:
        return True
    if words[-1] in known.CLOSE_PEOPLE:
        return changed and "other" not in words
    return words[-1] not in known.MANY_PEOPLE


def _leaves(value: Value, new: Clause) -> bool:
    found = _LEAVING.match(new.predicate)
    if not found or value.owner != new.subject or value.attribute not in ("home", "employer"):
        return False
    place = [word for word in found[1].split() if word not in known.WHEN | {"the", "my", "job", "at", "a"}]
    # "I left the library" may only mean for the day.
    for_good = "left" not in new.words or (value.attribute == "employer" and "name" in value.sort)
    return tuple(place) == value.words and for_good


def _says_no_more(old: _Claim, new: _Claim) -> bool:
    """Beside its values, the older clause holds nothing that the newer one leaves out."""
    covered = {"at", *new.clause.predicate.split(), *(word for value in old.values for word in value.words)}
    rest = (word for value in old.values for word in value.rest)
    return all(word in known.WHEN or word in covered or word.isdigit() for word in rest)


def _revalues(old: _Claim, new: _Claim) -> bool:
    """Each older value is replaced or said again, and at least one is replaced."""
    gone = [v for v in old.values if _leaves(v, new.clause) or any(replaces(v, w) for w in new.values)]
    kept = [v for v in old.values if any(v[:3] == w[:3] for w in new.values)]
    return bool(gone) and len(gone) + len(kept) == len(old.values) and _says_no_more(old, new)


def _ends(old: _Claim, new: _Claim, cosine: float) -> bool:
    a, b = old.clause, new.clause
    if a.doubtful or b.doubtful or b.additive:
        return False
    changed = b.changed or b.ended or any(value.changed for value in new.values)
    if not _identifiable(old.values[0].owner if old.values else a.subject, changed):
        return False
    if a.negated or b.negated:
        return a.subject == b.subject and denies(a, b) and ("and" not in a.words or a.words == b.words)
    if "and" in a.words:
        return False
    if a.subject == b.subject and (recounts(a, b) or swaps(a, b, cosine >= _ALIKE_COSINE)):
        return True
    return redoses(a, b) or _revalues(old, new)


def _moves_in_name_only(claim: _Claim, category: str) -> bool:
    moves = "moved" in claim.clause.words and any(value.attribute == "home" for value in claim.values)
    return moves and category in _NOT_ABOUT_HOME and {"work", "job"}.isdisjoint(claim.clause.words)


def _is_update(older: Fact, newer: Fact, cosine: float) -> bool:
    """Every clause must have ended or been said again, or a true one would be retired with the rest."""
    old = [claim for claim in _claims(older) if not _REMARK.match(claim.clause.predicate)] or _claims(older)
    new = [claim for claim in _claims(newer) if not _moves_in_name_only(claim, newer.category)]
    if not old or (newer.tier == "session" and older.tier != "session"):
        return False
    if older.safety:
        return all(
            any(b.clause.negated != a.clause.negated and _ends(a, b, cosine) for b in new) for a in old
        )
    open_claims = [a for a in old if not any(_repeats(a, b) for b in new)]
    return bool(open_claims) and all(any(_ends(a, b, cosine) for b in new) for a in open_claims)


def _topic(clause: Clause) -> set[str]:
    return {*map(stem, clause.subject.split()[1:]), *clause.words} - _VAGUE


def _may_end(old: _Claim, new: _Claim, cosine: float) -> bool:
    a, b = old.clause, new.clause
    if b.doubtful:
        return False
    if any(x[:2] == y[:2] and not same_value(x, y) for x in old.values for y in new.values):
        return True
    if b.words[:1] == ("eat",) and any(value.attribute == "diet" for value in old.values):
        return True
    turns = b.changed or a.negated != b.negated or bool(_TURNING.search(b.predicate))
    if old.values and a.subject == b.subject and not new.values:
        return cosine >= (_UNRELATED_COSINE if turns else _ALIKE_COSINE)
    return cosine >= _RELATED_COSINE and ((turns and bool(_topic(a) & _topic(b))) or _ends(old, new, cosine))


def relate(older: Fact, newer: Fact, cosine: float) -> Relation:
    """The words decide. The cosine mostly picks the pairs that are worth an LLM's opinion."""
    if _speaker(older) != _speaker(newer):
        return Relation.DISTINCT
    if _is_same(older, newer):
        return Relation.SAME
    if _is_update(older, newer, cosine):
        return Relation.UPDATE
    old, new = _claims(older), _claims(newer)
    if cosine >= _PARAPHRASE_COSINE or any(_may_end(a, b, cosine) for a in old for b in new):
        return Relation.UNCLEAR
    return Relation.DISTINCT
