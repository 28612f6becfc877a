"""Tells English from other languages. In doubt it is English, so that English users never fetch the larger model."""

import re

from ebbing.memory import ENGLISH_ONLY, text_cache

_WORD = re.compile(r"[^\W\d_]+")
_LAST_LATIN_LETTER = "\u024f"
_READ_CHARS = 300
_MARGIN = 11
"""How much likelier than English, as a logarithm, the likeliest language must be."""


@text_cache(256)
def is_english(text: str) -> bool:
    text = text[:_READ_CHARS].lower()
    words, plain = _WORD.findall(text), text.isascii()
    if not plain and 3 * sum(c > _LAST_LATIN_LETTER for word in words for c in word) > sum(map(len, words)):
        return False
    # A name or a drug can look foreign, so English small words settle it, and sooner.
    if len(words) < 2 or sum(map(ENGLISH_ONLY.__contains__, words)) * (6 if plain else 3) >= len(words):
        return True
    import py3langid

    caution = 2 if words[0] in ("i", "im", "my") else 1.4 if plain and len(words) == 2 else 1
    scores = dict(py3langid.rank(text))
    return bool(max(scores.values()) - scores["en"] < _MARGIN * caution)
