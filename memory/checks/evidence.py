"""Whether what a user said bears a fact out. It compares words, so it catches inventions, not nuances."""

import re
from collections.abc import Sequence

from ebbing.schemas import Fact, Turn

from ..english.calendar import MONTHS, WEEKDAYS
from ..english.dangers import allergens, danger, hints_at_danger
from ..english.quotes import gist, own_words, passage, words

_FIRST_PERSON = frozenset(
    words("I I'm I've I'd I'll my our we mi mis je j'ai mon ma mes ich mein meine meu minha я 我 私")
)
_YES = frozenset(words("yes yeah yep yup correct sí oui ja sim да"))
_POINTERS = frozenset(words("he she it they him her them his their there that he's she's it's they're"))
_NOT = frozenset(words("not never don't doesn't didn't isn't aren't wasn't haven't hasn't can't won't"))
_NEGATIVE = _NOT | frozenset(
    words("no cannot without avoids stopped quit former formerly used unable dislikes hates non lacks")
)
_CALENDAR = gist(" ".join(WEEKDAYS + MONTHS))
_CAPITALISED = re.compile(r"(?<=[^\W\d] )[A-ZÀ-Þ][a-zß-ÿ]+")


def is_evidenced(said: str, fact: Fact, previous: Turn | None) -> bool:
    """`said` is the sentences that hold the fact's quote."""
    spoken = words(said)
    question = own_words(previous.content).strip() if previous and previous.role == "assistant" else ""
    if danger(fact.fact):
        if _invents_danger(said, fact.fact, question):
            return False
    elif _only_asks(said, spoken) or _reverses(spoken, fact.fact) or _plays_down(said, fact.fact):
        return False
    claimed = gist(fact.fact) - gist(fact.speaker or "") or gist(fact.fact)
    if _overlaps(said, claimed, _names(fact.fact)):
        return not _swaps_name(said, fact)
    if spoken[0] not in _YES or not question.endswith("?"):
        return False
    asked = gist(passage(question, (len(question) - 1, len(question))))
    return 2 * len(asked & claimed) > len(claimed)


def _names(text: str) -> frozenset[str]:
    return gist(" ".join(_CAPITALISED.findall(text))) - _CALENDAR


def _overlaps(said: str, claimed: frozenset[str], names: frozenset[str]) -> bool:
    """Much of the fact was said, or it is built on most of a short answer.

    Names count twice: they are all that survives when a model translates.
    """
    heard = gist(said)
    shared = len(heard & claimed) + len(heard & claimed & names)
    return shared > 0 and (3 * shared >= len(claimed) or 2 * shared >= len(heard))


def _only_asks(said: str, spoken: Sequence[str]) -> bool:
    return said.endswith(("?", "？")) and _FIRST_PERSON.isdisjoint(spoken)


def _reverses(spoken: Sequence[str], fact: str) -> bool:
    """The fact affirms a word that the user only denied."""
    if _NOT.isdisjoint(spoken) or not _NEGATIVE.isdisjoint(words(fact)):
        return False
    pairs = list(zip(["", *spoken], spoken, strict=False))
    denied = gist(" ".join(word for before, word in pairs if before in _NOT))
    affirmed = gist(" ".join(word for before, word in pairs if before not in _NOT))
    return bool((denied - affirmed - gist("wait forget believe only")) & gist(fact))


def _swaps_name(said: str, fact: Fact) -> bool:
    """The user named one place or person, and the fact names only others."""
    quote, named = fact.quote or "", _names(fact.fact) - gist(fact.speaker or "")
    quoted = _names(quote)
    replaced = quoted and named and quoted.isdisjoint(gist(fact.fact)) and named.isdisjoint(gist(said))
    return bool(replaced) and _POINTERS.isdisjoint(words(quote))


def _invents_danger(said: str, fact: str, question: str) -> bool:
    stated, spoken = danger(said), words(said)
    if stated is False:
        return True
    if stated:
        heard, claimed = allergens(said), allergens(fact)
        return bool(heard and claimed) and heard.isdisjoint(claimed) and _POINTERS.isdisjoint(spoken)
    # With no word for it, only an answer can mean one: "Yes, latex", but not "I love peanuts".
    answers = spoken[0] in _YES or _FIRST_PERSON.isdisjoint(spoken) or danger(question) is not None
    return _only_asks(said, spoken) or not (answers or hints_at_danger(said))


def _plays_down(said: str, fact: str) -> bool:
    """An allergy came back as a mere dislike."""
    avoided = danger(fact) is None and not _NEGATIVE.isdisjoint(words(fact))
    return avoided and bool(allergens(said) & allergens(fact)) and bool(danger(said))
