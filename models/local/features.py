"""What the networks read besides an embedding: a sentence's words, and its place in its turn.

An embedding knows the topic, but hardly tells "I live in Rome" from "Should I live in Rome?". The words do.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ebbing.memory import in_first_person, terms

from ..protocols import Vectors
from .sentences import QUESTION_MARKS, Sentence
from .towns import how_far

_TOKEN = re.compile(r"[^\W_]+|[^\w\s'’]")
_MOST_TOKENS = 60
_SCALE, _PAIR_SCALE = 4, 2
_DIGITS = re.compile(r"\d+")


def _tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(text.replace("'", "").replace("’", ""))
    return tokens if len(tokens) <= _MOST_TOKENS else tokens[: _MOST_TOKENS - 10] + tokens[-10:]


def _word(token: str) -> str:
    return _DIGITS.sub("9", token.lower())


def _grams(words: Sequence[str], prefix: str = "") -> list[str]:
    return [prefix + gram for gram in (*words, *map(" ".join, pairwise(["^", *words, "$"])))]


def sentence_grams(text: str) -> list[str]:
    """Words and pairs of words. What follows a colon is often material, so what precedes it is marked."""
    words = [_word(token) for token in _tokens(text)]
    lead = words[: words.index(":")] if ":" in words[:-2] else []
    endings = (f"-{word[-3:]}" for word in words if len(word) > 5)
    return list(
        dict.fromkeys(
            [*_grams(words), *endings, *(f":{word}" for word in lead), *(f"^^{word}" for word in words[:3])]
        )
    )


def dense_sentences(sentences: Sequence[Sentence], vectors: Vectors, english: Sequence[bool]) -> Vectors:
    count, size = len(sentences), sum(len(sentence.text) for sentence in sentences)
    places = [
        [
            english[place],
            place == 0,
            place == count - 1,
            sentence.breaks == 1,
            sentence.breaks > 1,
            sentence.is_answer,
            sentence.text.endswith(QUESTION_MARKS),
            sentence.text.endswith((":", "：")),
            ":" in sentence.text[:-3],
            in_first_person(sentence.text),
            any(mark in sentence.text for mark in '"“«「'),
            math.log(min(count, 16)) / 2,
            math.log(min(size, 2_000)) / 4 - 1,
            math.log(min(len(sentence.text), 400)) / 3 - 1,
        ]
        for place, sentence in enumerate(sentences)
    ]
    return np.concatenate([vectors * _SCALE, places], 1, dtype=np.float32)


def _compared(tokens: Sequence[tuple[str, list[str]]], other: frozenset[str]) -> list[str]:
    """Each word as its part in the pair, so that "don't = anymore" stands for every such denial."""
    marks: list[str] = []
    for place, (token, stems) in enumerate(tokens):
        if not stems:
            mark = token.lower()
        elif other.issuperset(stems):
            mark = "="
        elif any(map(str.isdigit, token)):
            mark = "#"
        else:
            mark = "Name" if place and token[0].isupper() else "_"
        if mark.isalnum() or mark not in marks[-1:]:
            marks.append(mark)
    return marks


def pair_features(older: str, newer: str) -> tuple[list[str], list[float]]:
    """The words that the two share and those that differ, and how much of each the other holds."""
    old, new = frozenset(terms(older)), frozenset(terms(newer))
    grams = [f"={stem}" for stem in sorted(old & new)]
    small: list[set[str]] = []
    for side, text, own, other in (("<", older, old, new), (">", newer, new, old)):
        tokens = [(token, terms(token)) for token in _tokens(text)]
        small.append({_word(token) for token, stems in tokens if not stems})
        marks = _compared(tokens, other)
        mixed = ["=" if stems and other.issuperset(stems) else _word(token) for token, stems in tokens]
        grams += [
            *_grams(marks, side),
            *_grams(mixed, side),
            *(side + " ".join(marks[n : n + 3]) for n in range(len(marks) - 2)),
        ]
        grams += [f"{side}{side}{min(len(own - other), 4)}"]
    grams += [
        *(f"<only {word}" for word in sorted(small[0] - small[1])),
        *(f">only {word}" for word in sorted(small[1] - small[0])),
    ]
    grams += [f"towns {how_far(older, newer)}"]
    shared = len(old & new)
    return list(dict.fromkeys(grams)), [
        shared / max(len(old), 1),
        shared / max(len(new), 1),
        not shared,
        old <= new,
        new <= old,
    ]


def dense_pair(older: Vectors, newer: Vectors, sizes: Sequence[float]) -> Vectors:
    cosine = 3 * float(older @ newer) - 1.5
    return np.concatenate([older * _PAIR_SCALE, newer * _PAIR_SCALE, [cosine, *sizes]], dtype=np.float32)
