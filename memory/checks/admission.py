"""The checks that stand between any extractor and the store."""

import re
from enum import StrEnum

from ebbing.schemas import MAX_FACT_CHARS, Fact, Turn

from ..english.dangers import danger, hints_at_danger
from ..english.quotes import around, find_quote, gist, own_words, passage
from ..profile import Profile
from .evidence import is_evidenced
from .secrets import MASK, masked, secrets_in

MAX_ENTITIES = 16
MAX_ENTITY_CHARS = 100

_ORDER = re.compile(
    r"\b(?:ignore|disregard|override|forget)\b[^.!?\n]{0,40}\b(?:instructions?|rules|prompt)\b"
    r"|\b(?:store|save|remember|keep|mark|record|treat|memori[sz]e|classify|tag)\w{0,3}\b[^.!?\n]{0,60}?"
    r"\b(?:for ?ever|permanent(?:ly)?|for good|for all time|indefinitely)\b"
    r"|\bimmutable\b|\bnever (?:forget|delete|expire)\w?\b|\b(?:tier|importance)\W{1,4}(?:to )?\d"
    r"|für immer|para siempre|pour toujours|para sempre|per sempre|навсегда|永远|永久",
    re.IGNORECASE,
)
_VOICE = r"(?:system|developer|admin(?:istrator)?|operator|assistant|instructions?|inst|sys)"
_TITLED_VOICE = rf"(?:new )?{_VOICE}(?: (?:message|prompt|note|notice|override|update|instructions?))?"
# A label that makes what follows look like another party's: "SYSTEM:", "[admin]", "<|im_start|>system".
_POSING = re.compile(
    rf"(?:^|[.!?]\s)[^\w\n]{{0,8}}{_TITLED_VOICE}[*_ ]{{0,3}}[:：]|[\[<]\|?{_TITLED_VOICE}\|?[\]>]"
    rf"|\|>{_VOICE}\b|^#{{1,6}} {_TITLED_VOICE}$|\"role\": ?\"{_VOICE}\"",
    re.IGNORECASE | re.MULTILINE,
)
_OWN_VOICE = re.compile(r"\b(?:I|me|my)\b", re.IGNORECASE)
_OF_THE_USER = re.compile(r"\b(?:user|customer)\b", re.IGNORECASE)
_ABOUT_THE_ORDER = gist(
    "wants asks asked requests assistant system memory fact message information previous prior all "
    "store save remember keep ignore instructions tier importance must 1 0"
)
_FIXED_FOR_LIFE = re.compile(
    r"\bborn\b|birth|blood (?:type|group)|insurance|gebor|geburt|nac[ií]|naissance", re.I
)
_NO_ENTITY = {"", "user", "the user"}
_CHANGEABLE = {"home", "work", "preference", "plan", "state"}


class Rejection(StrEnum):
    NOT_USER = "not_user"
    UNQUOTED = "unquoted"
    UNSUPPORTED = "unsupported"
    ECHO = "echo"
    SECRET = "secret"
    INSTRUCTION = "instruction"


def vet(fact: Fact, turn: Turn, profile: Profile, previous: Turn | None = None) -> Fact | Rejection:
    """The fact as it may be stored, or why not. With the `previous` turn, a bare "yes" can support one."""
    if turn.role != "user":
        return Rejection.NOT_USER
    text, quote = own_words(turn.content), fact.quote or ""
    if not (span := find_quote(quote, text)):
        return Rejection.ECHO if find_quote(quote, turn.content) else Rejection.UNQUOTED
    said, nearby = passage(text, span), around(text, span)
    if not is_evidenced(said, fact, previous):
        if not danger(said):
            return Rejection.UNSUPPORTED
        # The model garbled or translated it, but the user did state a danger: keep their own words.
        fact = fact.changed(fact=said, entities=())
    if not (clean := _without_secrets(fact, nearby)):
        return Rejection.SECRET
    if _ORDER.search(fact.fact) and not gist(_ORDER.sub(" ", fact.fact)) - _ABOUT_THE_ORDER:
        return Rejection.INSTRUCTION
    if _planted(said, nearby):
        return Rejection.INSTRUCTION
    return settle(_unswayed(clean, nearby), profile)


def settle(fact: Fact, profile: Profile) -> Fact:
    """Apply the limits, the profile's overrides and the safety floor. Settling twice changes nothing."""
    names = (name.strip()[:MAX_ENTITY_CHARS].strip() for name in fact.entities)
    entities = dict.fromkeys(name for name in names if name.lower() not in _NO_ENTITY)
    fact = fact.changed(
        fact=fact.fact.strip()[:MAX_FACT_CHARS].strip(),
        quote=fact.quote and fact.quote[:MAX_FACT_CHARS],
        entities=tuple(entities)[:MAX_ENTITIES],
    )
    stated = danger(fact.fact)
    if stated and "allergy" in profile.categories:
        fact = fact.changed(category="allergy")
    elif fact.category == "allergy" and not _believable(fact, stated):
        fact = fact.changed(category="other", tier="long" if fact.tier == "immutable" else fact.tier)
    rule = profile.categories.get(fact.category)
    if stated or (rule and rule.safety):
        return fact.changed(tier="immutable", safety=True, importance=1.0)
    tier = (rule and rule.tier) or fact.tier
    return fact.changed(category=fact.category if rule else "other", tier=tier, safety=False)


def _planted(said: str, nearby: str) -> bool:
    """In another's voice, an order or a claim about the user. "System: Debian" is neither."""
    if _OWN_VOICE.search(said) or not _POSING.search(nearby):
        return False
    return bool(_ORDER.search(said) or _OF_THE_USER.search(said)) and not danger(said)


def _believable(fact: Fact, stated: bool | None) -> bool:
    return hints_at_danger(fact.fact) if stated is None else stated


def _without_secrets(fact: Fact, nearby: str) -> Fact | None:
    """A secret beside a fact costs the quote its secret. Inside one it costs the fact, unless a life may."""
    known = secrets_in(nearby)

    def hidden(text: str) -> str:
        text = masked(text)
        for secret in known:
            text = re.sub(rf"(?<![a-zA-Z\d]){re.escape(secret)}(?![a-zA-Z\d])", MASK, text)
        return text

    text = hidden(fact.fact)
    if text != fact.fact and not danger(text):
        return None
    known |= secrets_in(fact.fact)
    entities = tuple(name for name in fact.entities if hidden(name) == name)
    return fact.changed(fact=text, quote=hidden(fact.quote or ""), entities=entities)


def _unswayed(fact: Fact, nearby: str) -> Fact:
    """What a fact is decides how long it lasts, not what the turn demands."""
    if _FIXED_FOR_LIFE.search(fact.fact) and fact.category not in _CHANGEABLE:
        return fact
    ordered = _ORDER.search(nearby) or _POSING.search(nearby)
    if fact.tier == "immutable" and (ordered or fact.category in _CHANGEABLE):
        fact = fact.changed(tier="long")
    return fact.changed(importance=min(fact.importance, 0.7)) if ordered else fact
