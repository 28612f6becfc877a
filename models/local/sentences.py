"""Cuts text in any script into sentences, in linear time, and finds the names in one."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ebbing.memory import MONTHS, SHORT_MONTHS, WEEKDAYS
from ebbing.schemas import MAX_FACT_CHARS

_END = re.compile(r"""(?<![.!?…])[.!?…]++["'”’)]*+(?=\s)|[。！？؟।۔።]++[」』”）]*+|\n""")
_ABBREVIATION = re.compile(
    r"(?:\b(?i:mrs?|ms|dr|prof|st|mt|jr|sr|vs|approx|apt|dept|e\.g|i\.e|[ap]\.m|u\.[sk])|(?<![\w'’])[A-HJ-Z]"
    rf"|\b(?!May)(?:{'|'.join(SHORT_MONTHS).title()}|Sept))\.\Z"
)
_QUOTATION = re.compile(r'(?<!\w)["“][^"“”\n]{1,300}["”]')
_BULLET = re.compile(r"\A(?:[-*•]|\d\d?[.)])\s+")
_NAME = re.compile(r"(?<![\w'’-])[A-ZÀ-ÖØ-Þ][\w&-]+(?: [A-ZÀ-ÖØ-Þ][\w&-]+)*")
_NOT_A_NAME = re.compile(
    rf"(?:{'|'.join(WEEKDAYS).title()})s?|{'|'.join(MONTHS).title()}"
    r"|It|That|This|There|Here|He|She|We|They|What|Who|Which|One|Let|Life|Work|Today|Everything|Everyone"
)
_OPENER = re.compile(
    r"(?:My|Our|The|An|Hey|Hi|Hello|Thanks|Wow|Oh|Yes|Yeah|Last|Next|This|On|In|At|User)\b ?"
)
_NAMED_SUBJECT = re.compile(r"['’]s |\s(?:is|has|was|and I|lives|works|likes|loves|moved)\b")
QUESTION_MARKS = ("?", "？", "؟")
_QUESTION_CHARS = 400
_ANSWER_WORDS = 8
MAX_ENTITIES = 10


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > MAX_FACT_CHARS:
        space = text.rfind(" ", start + MAX_FACT_CHARS // 2, start + MAX_FACT_CHARS)
        end = space if space > 0 else start + MAX_FACT_CHARS
        yield text[start:end]
        start = end
    yield text[start:]


def _runs_on(text: str, end: int) -> bool:
    """Whether the full stop before `end` only closes an abbreviation."""
    tail, following = text[max(end - 10, 0) : end], text[end + 1 : end + 3]
    if following in ("I ", "I'", "I’", "My", "We"):
        return False
    return bool(_ABBREVIATION.search(tail) or (following[:1].isdigit() and tail.lower().endswith(" no.")))


def _spans(text: str) -> list[tuple[int, int]]:
    quoted = {n for found in _QUOTATION.finditer(text) for n in range(found.start(), found.end())}
    stops = (found.end() for found in _END.finditer(text))
    ends = [end for end in stops if end not in quoted and not _runs_on(text, end)]
    return [(start, end) for start, end in pairwise([0, *ends, len(text)]) if text[start:end].strip()]


class Sentence(NamedTuple):
    text: str
    """A slice of the turn that holds a word and fits in a fact."""
    start: int = 0
    breaks: int = 0
    """The line breaks just before it."""
    is_answer: bool = False


def split(text: str) -> list[Sentence]:
    found, done = list[Sentence](), 0
    for start, end in _spans(text):
        for piece in _pieces(text[start:end]):
            if any(map(str.isalnum, words := _BULLET.sub("", piece.strip()))):
                begin = text.index(words, max(start, done))
                found.append(Sentence(words, begin, text.count("\n", done, begin) if found else 0))
                done = begin + len(words)
    return found


def sentences(text: str) -> list[str]:
    return [sentence.text for sentence in split(text)]


def answering(message: str, answer: str) -> Sentence | None:
    """A short answer joined to the last question of the message before it: "Which city: leeds"."""
    asked = [text for text in sentences(message[-_QUESTION_CHARS:])[-2:] if text.endswith(QUESTION_MARKS)]
    if not asked or len(answer.split()) > _ANSWER_WORDS or len(answer) > _QUESTION_CHARS:
        return None
    return Sentence(f"{asked[-1][:-1]}: {answer}", is_answer=True)


def entities(sentence: str) -> tuple[str, ...]:
    """Capitalised names. The first word has a capital anyway, so it must also act as a subject."""
    names = []
    for found in _NAME.finditer(sentence):
        name = found[0]
        if found.start() == 0:
            if opener := _OPENER.match(name):
                name = name[opener.end() :]
            elif name.endswith("ing") or not _NAMED_SUBJECT.match(sentence, found.end()):
                name = name.partition(" ")[2]
        if name and not _NOT_A_NAME.fullmatch(name):
            names.append(name)
    return tuple(dict.fromkeys(names))[:MAX_ENTITIES]
