"""The two small networks. `xp` is numpy here, and JAX's numpy in training, where `kept` masks padding and dropout."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ebbing.schemas import chunks

from ..protocols import Vectors

Weights = Mapping[str, Any]
FOLDER = Path(__file__).parent / "data"
_BAGS_AT_ONCE = 1_024
_FEW_ROWS = 8


def _bag(weights: Weights, grams: Any, xp: Any) -> Any:
    """Row 0 of the table is padding."""
    if grams.ndim == 2 and len(grams) > _BAGS_AT_ONCE:  # a long turn's padded rows would take gigabytes
        return xp.concatenate([_bag(weights, some, xp) for some in chunks(grams, _BAGS_AT_ONCE)], -2)
    present = (grams > 0)[..., None]
    return (xp.take(weights["grams"], grams, axis=-2) * present).sum(-2) / xp.sqrt(
        present.sum(-2) + 1
    ).astype(xp.float32)


def _layer(weights: Weights, name: str, xp: Any, *inputs: Any) -> Any:
    return xp.concatenate(inputs, -1) @ weights[name] + weights[f"{name}_bias"]


def sentence_logits(weights: Weights, xp: Any, grams: Any, dense: Any, kept: Any = 1) -> Any:
    """For the sentences of a turn. Each is read with the one before it, and the strongest signs on either side."""
    own = xp.maximum(_layer(weights, "first", xp, _bag(weights, grams, xp), dense), 0) * kept
    signs, nothing = (
        xp.maximum(_layer(weights, "signs", xp, own), 0) * (own.max(-1, keepdims=True) > 0),
        xp.zeros_like(own[..., :1, :]),
    )
    blank = nothing[..., : signs.shape[-1]]
    last = xp.concatenate([blank, signs[..., :-1, :]], -2)
    following = xp.concatenate([signs[..., 1:, :], blank], -2)
    before = xp.maximum.accumulate(last, axis=last.ndim - 2)
    after = xp.flip(xp.maximum.accumulate(xp.flip(following, -2), axis=last.ndim - 2), -2)
    placed = xp.maximum(_layer(weights, "second", xp, own, last, before, after), 0)
    return _layer(weights, "out", xp, own, placed)


def pair_logits(weights: Weights, xp: Any, grams: Any, dense: Any, kept: Any = 1) -> Any:
    first = xp.maximum(_layer(weights, "first", xp, _bag(weights, grams, xp), dense), 0) * kept
    return _layer(weights, "out", xp, first, xp.maximum(_layer(weights, "second", xp, first), 0))


def gram_rows(grams: Sequence[Sequence[str]], vocabulary: Mapping[str, int], width: int = 0) -> Any:
    rows = [[vocabulary[gram] for gram in own if gram in vocabulary] for own in grams]
    width = width or max(map(len, rows)) or 1
    table = np.zeros((len(rows), width), np.int32)
    for padded, row in zip(table, rows, strict=True):
        padded[: len(row)] = row[:width]
    return table


class Network:
    """The mean opinion of a few networks, each trained from its own random start."""

    def __init__(self, path: Path, logits: Callable[..., Any]) -> None:
        with np.load(path) as stored:
            arrays = dict(stored)
        self.labels: list[str] = arrays.pop("labels").tolist()
        self._vocabulary = {
            gram: row for row, gram in enumerate(arrays.pop("vocabulary").tobytes().decode().split("\n"), 1)
        }
        self._all = {
            name: (array[:, None] if name.endswith("_bias") else array).astype(np.float32)
            for name, array in arrays.items()
        }
        self._members = [
            {name: array[n] for name, array in self._all.items()} for n in range(len(arrays["out"]))
        ]
        self._logits = logits

    def _opinions(self, rows: Any, dense: Vectors) -> Any:
        """For a few rows, numpy's calls cost more than the sums, so the members share them."""
        if len(rows) <= _FEW_ROWS:
            return self._logits(self._all, np, rows, dense[None].repeat(len(self._members), 0))
        return [self._logits(member, np, rows, dense) for member in self._members]

    def chances(self, grams: Sequence[Sequence[str]], dense: Vectors) -> list[dict[str, float]]:
        rows = gram_rows(grams, self._vocabulary)
        odds = np.exp(np.clip(self._opinions(rows, dense), -30, 30))
        mean = (odds / odds.sum(-1, keepdims=True)).mean(0)
        return [dict(zip(self.labels, row.tolist(), strict=True)) for row in mean]


@cache
def sentence_network() -> Network:
    return Network(FOLDER / "sentences.npz", sentence_logits)


@cache
def pair_network() -> Network:
    return Network(FOLDER / "pairs.npz", pair_logits)
