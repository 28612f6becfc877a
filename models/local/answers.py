"""A short answer to a question about allergies, which says nothing by itself and must not be lost."""

import re
from collections.abc import Sequence

from ebbing.memory import allergens, danger
from ebbing.schemas import Fact, Turn

from .grammar import is_question
from .sentences import sentences

_MOST_WORDS = 10
_YES = re.compile(r"(?i)\W*(?:yes|yeah|yep|yup|correct|i am|i do)\b")
_NO = re.compile(r"(?i)\b(?:no|nope|not|none|never|nothing|but|please|thanks)\b|n['’]t\b")
_ASKS_OF_SOMEONE = re.compile(r"(?i)\b(?:any|anything|allergic|you have|your)\b")
_OFFERS = re.compile(r"(?i)\b(?:would you like|do you want|shall i|should i|can i)\b")


def previous_turns(turns: Sequence[Turn], context: Sequence[Turn]) -> list[Turn | None]:
    """For each turn, the one before it in its session."""
    last = {turn.session_id: turn for turn in context}
    before = []
    for turn in turns:
        before.append(last.get(turn.session_id))
        last[turn.session_id] = turn
    return before


def answered_danger(turn: Turn, previous: Turn | None) -> Fact | None:
    """The question and its answer as one fact, as in "Any allergies: yes, latex."."""
    if turn.role != "user" or not previous or previous.role != "assistant" or not turn.content.strip():
        return None
    question = next(filter(is_question, reversed(sentences(previous.content))), "")
    if danger(question) is None or not _ASKS_OF_SOMEONE.search(question) or _OFFERS.search(question):
        return None
    answer = next(iter(sentences(turn.content)), "")
    if (
        len(answer.split()) > _MOST_WORDS
        or is_question(answer)
        or _NO.search(answer)
        or danger(answer) is not None
    ):
        return None
    if not (_YES.match(answer) or allergens(answer)):
        return None
    text = f"{question.rstrip('?')}: {answer}"
    return Fact(fact=text, quote=answer, category="allergy", speaker=turn.name)
