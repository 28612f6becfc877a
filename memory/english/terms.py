"""The index terms of a text: English stems, whole codes, and characters where there are no spaces."""

import re
import unicodedata

import Stemmer

_FUNCTION_WORDS = """
a about above after again all also am an and any anything are aren as at be because been before being both
but by can could couldn d did didn do does doesn doing don during each ever for from had hadn has hasn have
haven having he her here hers herself him himself his how i if in into is isn it its itself just ll m many me
might mine more most much must my myself no nor not now of off on once only or other our ours out over own
please re really s same shall she should shouldn so some something such t than that the their theirs them
themselves then there these they this those through to too under until up us user ve very was wasn we were
weren what when where which while who whom whose why will with would wouldn you your yours yourself
"""
_STOP = frozenset(_FUNCTION_WORDS.split()) | frozenset("我你他她它们的了是在有和也都就吗呢吧不这那个一什么私")
_IN_OTHER_LANGUAGES = (
    "a all also am an as be d do don he her i in is ll m me no of on or over re s so t to ve was will"
)
ENGLISH_ONLY = frozenset(f"{_FUNCTION_WORDS} im ive dont cant yes yeah yep nope pls btw".split()) - frozenset(
    _IN_OTHER_LANGUAGES.split()
)

_IDEOGRAPHS = "\u3400-\u9fff\U00020000-\U0003134f"
# Thai, Lao, Burmese, Khmer and kana, and Hangul, which joins particles to its words.
_UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\uac00-\ud7a3{_IDEOGRAPHS}"
_RUN = re.compile(f"[{_UNSPACED}]+")
_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
_ACCENT = re.compile("[\u0300-\u036f]")
# `\w` leaves out the vowel signs of Indic scripts.
_WORD = re.compile(r"[\w\u0900-\u0963\u0970-\u0dff]+")
# A quicker way to the same words, for a cold load.
_ASCII_WORDS = "".join(c.lower() if _WORD.match(c) else " " for c in map(chr, range(128)))
_DIGIT = re.compile(r"\d")
_COMPOUND = re.compile(r"\b\w++(?:[-./:]\w++)+")

_stemmer = Stemmer.Stemmer("english")


def _characters(run: str) -> list[str]:
    """Overlapping pairs stand in for words. An ideograph can be a word by itself."""
    pairs = [run[i : i + 2] for i in range(len(run) - 1) if not _STOP.issuperset(run[i : i + 2])]
    singles = _IDEOGRAPH.findall(run) if len(run) > 1 else [run]
    return pairs + [single for single in singles if single not in _STOP]


def content_words(text: str) -> list[str]:
    words = text.translate(_ASCII_WORDS).split() if text.isascii() else _WORD.findall(text.casefold())
    return [word for word in words if word not in _STOP]


def terms(text: str) -> list[str]:
    """Without case, accents or function words. `QX-4417` gives `qx`, `4417` and `qx4417`."""
    extra: list[str] = []
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        extra = [term for run in _RUN.findall(text) for term in _characters(run)]
        text = _RUN.sub(" ", text)
    if _DIGIT.search(text):
        codes = filter(_DIGIT.search, _COMPOUND.findall(text.casefold()))
        extra += ["".join(_WORD.findall(code)) for code in codes]
    stems: list[str] = _stemmer.stemWords(content_words(text))
    return stems + extra


def is_unspaced(term: str) -> bool:
    return _RUN.match(term) is not None


def is_literal(term: str) -> bool:
    """A code, or a word outside the Latin alphabet: the embedding says little about either."""
    return not term.isascii() or (len(term) > 2 and _DIGIT.search(term) is not None)
