"""Vectors for text that is not English, in MiniLM's space.

A multilingual BERT reads the text, and a learned map carries its vector to where MiniLM would put the English.
So facts are found across languages, and English stays on the smaller, better model.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np

from ebbing.schemas import Misconfigured

from ..protocols import Vectors
from .model_files import ModelFiles

FILES = ModelFiles(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "EBBING_MULTILINGUAL_MODEL_DIR",
)
MAP = Path(__file__).parent / "data" / "multilingual_map.npz"
_WORDS = "embeddings.word_embeddings.weight"
_LAYERS = _HEADS = 12
_MAX_TOKENS = 128
# A regression pulls every vector towards the mean, which would make all of them alike.
_SHRINKAGE = 0.5
_QUERY_PATIENCE_SECONDS = 3.5
log = logging.getLogger("ebbing")


class Bert:
    def __init__(self, folder: Path | None) -> None:
        from safetensors import safe_open
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(FILES.path("tokenizer.json", folder))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        stored: Any = safe_open(FILES.path("model.safetensors", folder), "numpy")
        self._words = stored.get_slice(_WORDS)  # four fifths of the file, of which a text needs a few rows
        self._weights = {name: stored.get_tensor(name) for name in stored.keys() if name != _WORDS}  # noqa: SIM118

    def _dense(self, name: str, states: Any) -> Any:
        return (self._weights[f"{name}.weight"] @ states.T).T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, states: Any) -> Any:
        centred = states - states.mean(-1, keepdims=True)
        scaled = centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-12)
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]

    def _attend(self, name: str, states: Any) -> Any:
        query, key, value = (
            self._dense(f"{name}.self.{part}", states).reshape(len(states), _HEADS, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
        odds = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (odds / odds.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(states.shape)
        return self._norm(f"{name}.output", states + self._dense(f"{name}.output.dense", mixed))

    def vector(self, text: str) -> Vectors:
        ids = self._tokenizer.encode(text).ids
        states = np.concatenate([self._words[n : n + 1] for n in ids])
        states += self._weights["embeddings.position_embeddings.weight"][: len(ids)]
        states = self._norm(
            "embeddings", states + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        for layer in (f"encoder.layer.{n}" for n in range(_LAYERS)):
            states = self._attend(f"{layer}.attention", states)
            wide = self._dense(f"{layer}.intermediate.dense", states)
            wide *= 0.5 + 0.5 * np.tanh(0.7978846 * wide * (1 + 0.044715 * wide * wide))  # GELU
            states = self._norm(f"{layer}.output", states + self._dense(f"{layer}.output.dense", wide))
        pooled: Vectors = states.mean(0)
        return pooled / np.linalg.norm(pooled)


def likeness(vectors: Vectors, landmarks: Vectors) -> Vectors:
    """What the map is linear in: a Gaussian kernel on unit vectors, and the vectors themselves."""
    return np.concatenate([np.exp(1.5 * (vectors @ landmarks.T - 1)), vectors], -1)


def load_map() -> Callable[[Vectors], Vectors]:
    with np.load(MAP) as stored:
        landmarks, weights, mean = (
            stored[name].astype(np.float32) for name in ("landmarks", "weights", "mean")
        )

    def to_english(vectors: Vectors) -> Vectors:
        mapped = likeness(vectors, landmarks) @ weights - _SHRINKAGE * mean
        unit: Vectors = mapped / np.linalg.norm(mapped, axis=-1, keepdims=True)
        return unit

    return to_english


Loaded = tuple[Bert, Callable[[Vectors], Vectors]]


class Multilingual:
    """It is downloaded and loaded on first use, on a thread of its own, so that English does not wait."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._lock, self._running = folder, threading.Lock(), threading.Lock()
        self._loading: Future[Loaded] | None = None

    def load(self) -> Future[Loaded]:
        """After a failure it tries again."""
        with self._lock:
            if not self._loading or (self._loading.done() and self._loading.exception()):
                self._loading = Future()
                self._loading.set_running_or_notify_cancel()  # no waiter's deadline cancels it
                threading.Thread(target=self._load, args=[self._loading], daemon=True).start()
            return self._loading

    def _load(self, loading: Future[Loaded]) -> None:
        try:
            log.info(
                "loading %s for text that is not English; the first time, this downloads 480 MB",
                FILES.repository,
            )
            loading.set_result((Bert(self._folder), load_map()))
        except Exception as error:  # noqa: BLE001 - whatever the cause, it is no turn's fault, and they must wait
            loading.set_exception(Misconfigured(f"the multilingual model: {error}"))

    async def ready(self) -> None:
        await asyncio.wrap_future(self.load())

    async def ready_soon(self) -> bool:
        """A query cannot wait for a download. Meanwhile it still has its keywords and the safety facts."""
        try:
            await asyncio.wait_for(self.ready(), _QUERY_PATIENCE_SECONDS)
        except (TimeoutError, Misconfigured) as error:
            log.warning(
                "a query is read as English: %s", str(error) or "the multilingual model is still loading"
            )
            return False
        return True

    def vector(self, text: str) -> Vectors:
        bert, to_english = self.load().result()
        with self._running:  # BLAS already takes every core
            return to_english(bert.vector(text))
