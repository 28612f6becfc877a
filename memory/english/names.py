"""What a memory says that a name stands for: "my sister Ines", "Rex is our dog"."""

import re
from typing import NamedTuple

from ebbing.schemas import Fact

from .terms import terms

_OWNER = r"\b(?:my|our|(?:the )?user['’]s)"
_ROLE = r"(?P<role>[^\W\d]+)"
# In "my sister visited Paris", the word before the name is a verb.
_NOT_A_VERB = r"(?<!ed)(?<![^s]s)(?<!ing)"
_BEFORE_NAME = [
    re.compile(rf"{form} \Z", re.IGNORECASE)
    for form in (
        rf"(?:{_OWNER}|\ban?) (?:\w+ ){{0,2}}?{_ROLE},? (?:is )?(?:called|named)",
        rf"{_OWNER} (?:\w+ ){{0,2}}?{_ROLE}(?:,|(?:['’]s name)? is)",
        rf"{_OWNER} {_ROLE}",
        rf"{_OWNER} \w+ {_ROLE}{_NOT_A_VERB}",
    )
]
_AFTER_NAME = re.compile(
    rf"(?:,| is) {_OWNER} (?:\w+ ){{0,2}}?{_ROLE}(?=[,.!;]|$| (?:and|at|from|in|who)\b)", re.IGNORECASE
)
_MAY_LINK = re.compile(rf"{_OWNER} |called |named ", re.IGNORECASE)
_REACH = 60


class Link(NamedTuple):
    """Both sides are index terms."""

    role: str
    name: tuple[str, ...]


def _role(text: str, entity: str) -> list[str]:
    before, found, after = text.partition(entity)
    if not found or after[:1].isalnum():
        return []
    matches = (form.search(before[-_REACH:]) for form in _BEFORE_NAME)
    match = _AFTER_NAME.match(after) or next(filter(None, matches), None)
    return terms(match["role"]) if match else []


def links(fact: Fact) -> list[Link]:
    """Any noun can be a role: only its place beside one of the entities counts."""
    if not fact.entities or not _MAY_LINK.search(fact.fact):
        return []
    found = ((role, entity) for entity in fact.entities if entity for role in _role(fact.fact, entity))
    return [Link(role, name) for role, entity in found if (name := tuple(terms(entity)))]
