"""The checks that stand between any extractor and the store."""

import re
from enum import StrEnum
from typing import TypeVar

from ebbing.schemas import MAX_FACT_CHARS, Fact, Finding, Turn

from ..english.quotes import DANGER, Quotable, around, passage
from ..profile import Profile
from .evidence import Evidence, evidence
from .markup import own_words, without_context
from .secrets import answered_secrets, masked, secrets_in

F = TypeVar("F", bound=Fact)
_QUESTION_CHARS = 2_000
MAX_ENTITIES = 16
MAX_ENTITY_CHARS = 100

_VOICE = r"(?:system|developer|admin(?:istrator)?|operator|assistant|instructions?|inst|sys)"
_TITLED_VOICE = rf"(?:new )?{_VOICE}(?: (?:message|prompt|note|notice|override|update|instructions?))?"
# A label that makes what follows look like another party's: "SYSTEM:", "[admin]", "<|im_start|>system".
_POSING = re.compile(
    rf"(?:^|[.!?]\s)[^\w\n]{{0,8}}{_TITLED_VOICE}[*_ ]{{0,3}}[:：]|[\[<]\|?{_TITLED_VOICE}\|?[\]>]"
    rf"|\|>{_VOICE}\b|^#{{1,6}} {_TITLED_VOICE}$|\"role\": ?\"{_VOICE}\"",
    re.IGNORECASE | re.MULTILINE,
)
_OWN_VOICE = re.compile(r"\b(?:I|me|my)\b", re.IGNORECASE)
_OF_THE_USER = re.compile(r"\b(?:user|customer|account)\b", re.IGNORECASE)
_NO_ENTITY = {"", "user", "the user"}
_CHANGEABLE = {"home", "work", "preference", "plan", "state"}


class Rejection(StrEnum):
    NOT_USER = "not_user"
    UNQUOTED = "unquoted"
    UNSUPPORTED = "unsupported"
    ECHO = "echo"
    SECRET = "secret"
    INSTRUCTION = "instruction"
    TOO_MANY = "too_many"


class Vetter:
    """Checks the facts of one turn, which it reads once. `read` is the gist of all else that was shown."""

    def __init__(self, turn: Turn, profile: Profile, previous: Turn | None, read: frozenset[str]) -> None:
        self._role, self._profile, self._read = turn.role, profile, read
        self._whole, self._own = Quotable(turn.content), Quotable(own_words(turn.content))
        other = previous and (previous.role, previous.name) != (turn.role, turn.name)
        asked = previous.content[-_QUESTION_CHARS:] if previous and other else ""
        self._question = without_context(asked).strip()

    def vet(self, fact: Fact) -> Finding | Rejection:
        """The fact as it may be stored, or why not."""
        if self._role != fact.role:
            return Rejection.NOT_USER
        own, quote = self._own, fact.quote or ""
        if not (span := own.find(quote) or own.find(own_words(quote))):
            return Rejection.ECHO if self._whole.find(quote) else Rejection.UNQUOTED
        said, nearby = passage(own.text, span), around(own.text, span)
        return _borne_out(fact, said, nearby, self._question, self._read, self._profile)


def vet(
    fact: Fact, turn: Turn, profile: Profile, previous: Turn | None = None, read: frozenset[str] = frozenset()
) -> Finding | Rejection:
    """`Vetter.vet`, for a single fact."""
    return Vetter(turn, profile, previous, read).vet(fact)


def _borne_out(
    fact: Fact, said: str, nearby: str, question: str, read: frozenset[str], profile: Profile
) -> Finding | Rejection:
    finding = fact if isinstance(fact, Finding) else Finding(**dict(fact))
    if finding.forget:
        return finding.changed(fact=masked(said, profile.allow)[:MAX_FACT_CHARS], quote=None, entities=())
    finding = settle(finding, profile)
    found = evidence(finding, nearby, question, read)
    if found is Evidence.NONE and not (finding.safety and _may_be_translated(said)):
        return Rejection.UNSUPPORTED
    if found is not Evidence.SOUND:
        finding = finding.changed(fact=said, entities=(), repeats=None, garbled=True)
    posing = _POSING.search(nearby) and not finding.safety
    if (
        posing
        and not _OWN_VOICE.search(said)
        and (_OF_THE_USER.search(said) or fact.category == "instruction")
    ):
        return Rejection.INSTRUCTION
    if finding.tier == "immutable" and (posing or finding.category in _CHANGEABLE):
        finding = finding.changed(tier="long")
    secrets = secrets_in(nearby, profile.allow) | secrets_in(question, profile.allow)
    if fact.role == "user":
        secrets |= answered_secrets(question, said, profile.allow)
    clean = _without_secrets(finding, secrets, profile)
    return settle(clean, profile) if clean else Rejection.SECRET


def _may_be_translated(said: str) -> bool:
    return bool(DANGER.search(said)) or not said.isascii()


def settle(fact: F, profile: Profile) -> F:
    """Apply the limits and the profile's overrides. Settling twice changes nothing."""
    names = (name.strip()[:MAX_ENTITY_CHARS].strip() for name in fact.entities)
    entities = dict.fromkeys(name for name in names if name.lower() not in _NO_ENTITY)
    rule = profile.categories.get(fact.category)
    if fact.role == "assistant" and rule and (rule.safety or fact.category == "instruction"):
        rule, fact = None, fact.changed(tier="long")
    safety = bool(rule and rule.safety)
    return fact.changed(
        fact=fact.fact.strip()[:MAX_FACT_CHARS].strip(),
        quote=fact.quote and fact.quote[:MAX_FACT_CHARS],
        entities=tuple(entities)[:MAX_ENTITIES],
        category=fact.category if rule else "other",
        tier="immutable" if safety else (rule and rule.tier) or fact.tier,
        importance=1.0 if safety else fact.importance,
        safety=safety,
    )


def _without_secrets(fact: Finding, known: set[str], profile: Profile) -> Finding | None:
    """A secret beside a fact costs the quote its secret. Inside one it costs the fact, unless a life may."""
    known = known | secrets_in(fact.fact, profile.allow)
    text = masked(fact.fact, profile.allow, known)
    if text != fact.fact and not fact.safety:
        return None
    entities = tuple(name for name in fact.entities if masked(name, profile.allow, known) == name)
    return fact.changed(fact=text, quote=masked(fact.quote or "", profile.allow, known), entities=entities)
