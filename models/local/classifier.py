"""Kernel ridge regression over a sentence's meaning (its embedding) and its form (its small words).

An embedding knows the topic, but hardly tells "I live in Rome" from "Should I live in Rome?". The form does.
"""

import re
import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..protocols import Vectors

_FORM_DIMENSIONS = 1024
_RIDGE = 0.3
_WORD = re.compile(r"[^\W_]+|[?!:]")
_CLASSES = {
    "me": "i im ive me myself user",
    "my": "my our mine",
    "we": "we us",
    "you": "you your yours u yourself",
    "they": "he she they his her their him them",
    "it": "it that this these those thats its",
    "be": "am is are m s re",
    "was": "was were had did been went got",
    "wh": "what who where when why how which whats",
    "can": "can could should shall may might",
    "would": "would d wish",
    "if": "if suppose imagine pretend hypothetically assume",
    "will": "will ll gonna going",
    "must": "need must gotta remind",
    "do": "do does don doesn",
    "have": "have has ve",
    "not": "not t never no",
    "the": "a an the",
    "at": "in at on to for from with of about",
    "and": "and but so because",
    "please": "please pls",
    "now": "today tonight now rn atm currently moment",
    "soon": "tomorrow next weekend week soon later monday tuesday wednesday thursday friday saturday sunday",
    "ago": "yesterday last ago recently",
    "always": "every always usually often daily",
    "oh": "oh wow hey hi ok okay yeah yes thanks thank haha lol btw actually well",
    "order": """write tell give make show list explain describe summarize summarise translate draft generate
        create compare convert calculate find fix check help plan recommend suggest rewrite sort set play stop
        act ignore forget store save print repeat answer define search send open add remove delete use look
        brainstorm edit shorten spell name turn debug proofread review analyze analyse outline roleplay""",
    "feel": "feel feeling feels mood",
    "allergy": "allergic allergy allergies anaphylaxis anaphylactic epipen hives rash swell swells reaction",
    "birth": "born birth birthday dob blood",
    "?": "?",
    "!": "!",
    ":": ":",
}
_CLASS_OF = {word: name for name, words in _CLASSES.items() for word in words.split()}


def _word_class(word: str) -> str:
    if word.isdigit():
        return "9"
    return _CLASS_OF.get(word) or next((f"-{end}" for end in ("ed", "ing", "s") if word.endswith(end)), "_")


def _person(classes: list[str]) -> str:
    """A name with its verb ("Ana smokes") tells of somebody, just as "I" does."""
    named = classes[:1] in (["_"], ["-s"]) and classes[1:2] in (
        ["be"],
        ["have"],
        ["-s"],
        ["-ed"],
        ["do"],
        ["was"],
    )
    return "personal" if named or {"me", "my", "we"} & set(classes) else "impersonal"


def _form(text: str) -> set[str]:
    words = _WORD.findall(text.lower())
    classes = [_word_class(word) for word in words]
    opening = [name for name in classes if name not in ("oh", "and")][:2]
    return {
        *classes,
        *(f"{a} {b}" for a, b in pairwise(classes) if "_" not in (a, b)),
        f"^{opening[:1]}",
        f"^^{opening}",
        f"length {min(len(words).bit_length(), 5)}",
        f"starts {classes[:1]}",
        _person(classes),
    }


def _unit(rows: Vectors) -> Vectors:
    unit: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return unit


def _forms(texts: Sequence[str]) -> Vectors:
    rows = np.zeros((len(texts), _FORM_DIMENSIONS), np.float32)
    for row, text in zip(rows, texts, strict=True):
        row[[zlib.crc32(feature.encode()) % _FORM_DIMENSIONS for feature in _form(text)]] = 1
    return _unit(rows)


class Classifier:
    def __init__(self, texts: Sequence[str], vectors: Vectors, labels: Sequence[int]) -> None:
        # Centring puts the cosines of any embedder on about the same scale.
        self._centre = vectors.mean(axis=0)
        self._meanings = _unit(vectors - self._centre)
        forms = _forms(texts)
        self._forms = np.ascontiguousarray(forms.T)
        self._labels = np.array(labels)
        kernel = _kernel(self._meanings @ self._meanings.T, forms @ self._forms)
        targets = np.eye(max(labels) + 1, dtype=np.float32)[self._labels]
        self._weights = np.linalg.solve(kernel + _RIDGE * np.eye(len(texts), dtype=np.float32), targets)

    def scores(self, text: str, vector: Vectors) -> Vectors:
        """A score for each label; together they make about 1."""
        form = _forms([text])[0]
        present = form.nonzero()[0]
        scores: Vectors = _kernel(self._cosines(vector), form[present] @ self._forms[present]) @ self._weights
        return scores

    def nearest(self, vector: Vectors) -> tuple[int, float]:
        """The label of the example closest in meaning, and its cosine."""
        cosines = self._cosines(vector)
        return int(self._labels[cosines.argmax()]), float(cosines.max())

    def _cosines(self, vector: Vectors) -> Vectors:
        # A matrix product would wake BLAS threads, which cost more than they save at this size.
        cosines: Vectors = np.einsum("ij,j", self._meanings, _unit((vector - self._centre)[None])[0])
        return cosines


def _kernel(meaning: Vectors, form: Vectors) -> Vectors:
    kernel: Vectors = meaning + 0.7 * form + meaning * form + 0.3 * form * form
    return kernel
