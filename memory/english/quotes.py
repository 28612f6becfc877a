"""Where a quote stands in a turn, and which of its words carry meaning."""

import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator

from ..text_cache import text_cache

Span = tuple[int, int]

# Scripts written without spaces, and Hangul with its attached particles, are compared by character.
_DENSE = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(
    rf"[{_DENSE}]|(?:[^\W_{_DENSE}]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff]|(?<=\w)['’`](?=\w))+"
)
_NOISE = re.compile("[\u0300-\u036f'’`]")
_SENTENCE_END = re.compile(r"[.!?…]+(?=\s|$)|[\n。！？]")
_REACH = 300
_UNMEANT = re.compile(r"\b\d{4}-\d\d-\d\d\b|\b20\d\d\b|['’]s\b")  # a model works dates out for itself
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ied|ies|ed|es|e|s|y)$")

_EMPTY = frozenset(
    """
    user users i im ive id ill me my mine myself we our us you your youre he she it its they them their his
    her hers him a an the this that thats these those there here is am are was were be been being have has
    had do does did will would can could should to of in on at for with from by as and or but so if then
    than too also very really just not dont doesnt about what which who how when said says say told now
    hm hmm hmmm mm mhm um uh er oh ah ha haha lol ok okay k yes yeah yep yup no nope sure right fine good
    great cool nice thanks thank thx please hi hello hey bye well alright got sounds see wow sorry
    el la los las un una de del en y es soy mi que si vale gracias hola usuario usuaria
    le les une du et est je suis mon ma oui non merci bonjour daccord utilisateur utilisatrice
    der die das ein eine und ist ich bin mein meine ja nein danke hallo nutzer benutzer
    o os um uma e eu meu minha sim nao obrigado obrigada il di sono mio mia grazie ciao utente
    я и в да нет спасибо привет пользователь 我 的 是 了 好 嗯 用 户 谢 は い の で す ま を に か
    """.split()
)


_NEGATIVE = frozenset(
    """no not never dont doesnt didnt isnt arent wasnt havent hasnt cant cannot wont without stopped quit nor
    hate hates dislike dislikes avoid avoids former used unable non lacks nicht kein keine pas nao нет не 不 没
    """.split()
)
# Only ever a reason to ask a model.
DANGER = re.compile(
    r"al+erg|alerj|an+a(?:ph|f)[iy]la|c[oœ]?e?lia[ckq]|zöliak|epi ?pen|аллерг|过敏|過敏|アレルギ|알레르기|حساسي|एलर्जी",
    re.I,
)


def _folded(word: str) -> str:
    return word.lower().replace("'", "") if word.isascii() else _plain(word)


def _plain(word: str) -> str:
    return _NOISE.sub("", unicodedata.normalize("NFKD", word.casefold())).replace("\u3099", "")


@text_cache(16)
def words(text: str) -> tuple[str, ...]:
    """Without case, accents or apostrophes."""
    return tuple(map(_folded, _WORD.findall(text)))


class Quotable:
    """A text in which to find quotes. Its words are read once, and only if a quote is not exact."""

    def __init__(self, text: str) -> None:
        self.text, self._joined = text, ""
        self._starts, self._ends = array("i"), array("i")

    def find(self, quote: str) -> Span | None:
        """Case, spacing and punctuation may differ; the words may not."""
        if not (wanted := words(quote)):
            return None
        if (start := self.text.find(quote)) >= 0:
            return start, start + len(quote)
        self._joined = self._joined or _joined(self._read())
        if (start := self._joined.find(_joined(wanted))) < 0:
            return None
        first = self._joined.count(" ", 0, start)
        return self._starts[first], self._ends[first + len(wanted) - 1]

    def _read(self) -> Iterator[str]:
        for match in _WORD.finditer(self.text):
            self._starts.append(match.start())
            self._ends.append(match.end())
            yield _folded(match[0])


def _joined(folded: Iterable[str]) -> str:
    return f" {' '.join(word.replace(' ', '') for word in folded)} "


def find_quote(quote: str, text: str) -> Span | None:
    return Quotable(text).find(quote)


def around(text: str, span: Span) -> str:
    return text[max(span[0] - _REACH, 0) : span[1] + _REACH]


def passage(text: str, span: Span) -> str:
    """The whole sentences that a quote lies in, since a quote can leave out a "not" or a question mark."""
    start = max(span[0] - _REACH, 0)
    start = max((end.end() for end in _SENTENCE_END.finditer(text, start, span[0])), default=start)
    end = _SENTENCE_END.search(text, span[1] - 1, span[1] + _REACH)
    return text[start : end.end() if end else span[1] + _REACH].strip()


@text_cache(16)
def gist(text: str) -> frozenset[str]:
    """The words that carry meaning, cut short so that inflections agree in most languages."""
    meant = (word for word in words(_UNMEANT.sub(" ", text)) if word not in _EMPTY)
    return frozenset(word if word.isdecimal() else _ENDING.sub("", word)[:4] for word in meant)


def is_negative(text: str) -> bool:
    return not _NEGATIVE.isdisjoint(words(text))
