"""Cuts text in any script into sentences, in linear time, and finds the names in one."""

import re
from collections.abc import Iterator
from itertools import pairwise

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
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|im|my)\b")
_MOST_SENTENCES_IN_CHAT = 50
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


def _passages(text: str, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join neighbours, so that a pasted document is not thousands of memories. "I …" stays apart."""
    joined: list[tuple[int, int]] = []
    open_passage = False
    for start, end in spans:
        impersonal = not _FIRST_PERSON.search(text, start, end)
        if open_passage and impersonal and end - joined[-1][0] <= MAX_FACT_CHARS:
            start = joined.pop()[0]
        joined.append((start, end))
        open_passage = impersonal
    return joined


def sentences(text: str) -> list[str]:
    """Each is a slice of `text` that holds a word and fits in a fact."""
    spans = _spans(text)
    if len(spans) > _MOST_SENTENCES_IN_CHAT:
        spans = _passages(text, spans)
    pieces = (_BULLET.sub("", piece.strip()) for start, end in spans for piece in _pieces(text[start:end]))
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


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
