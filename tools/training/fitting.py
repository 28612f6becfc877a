"""Gradient descent for both networks."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

GRAM_SIZE = 48
_BATCH = 64
_PLAIN_FEATURES = 16


class Group(NamedTuple):
    """Examples of one shape. A label of -1 is padding."""

    grams: np.ndarray
    dense: np.ndarray
    labels: np.ndarray


def vocabulary_of(grams: Iterable[Sequence[str]], least: int) -> dict[str, int]:
    counts = Counter(gram for own in grams for gram in own)
    return {gram: row for row, gram in enumerate(sorted(g for g in counts if counts[g] >= least), 1)}


def fit(
    logits: Callable[..., Any],
    shapes: dict[str, tuple[int, int]],
    groups: Sequence[Group],
    epochs: int,
    seed: int,
) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    weights = {
        name: rng.normal(0, 0.1 if name == "grams" else shape[0] ** -0.5, shape)
        for name, shape in shapes.items()
    }
    weights |= {f"{name}_bias": np.zeros(shape[1]) for name, shape in shapes.items() if name != "grams"}
    weights = jax.tree.map(jnp.float32, weights)
    steps = epochs * sum(len(group.labels) // _BATCH for group in groups)
    optimizer = optax.adamw(optax.warmup_cosine_decay_schedule(0, 4e-3, 100, steps), weight_decay=0.1)

    def loss(weights: Any, grams: Any, dense: Any, labels: Any, kept: Any) -> Any:
        scores = logits(weights, jnp, grams, dense, kept)
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, scores.shape[-1]), 0.02)
        return (optax.softmax_cross_entropy(scores, wanted) * (labels >= 0)).sum() / (
            _BATCH * (labels >= 0).sum()
        ) ** 0.5

    @jax.jit
    def step(weights: Any, state: Any, *batch: Any) -> tuple[Any, Any]:
        updates, state = optimizer.update(jax.grad(loss)(weights, *batch), state, weights)
        return optax.apply_updates(weights, updates), state

    def dropped(values: np.ndarray, share: float) -> np.ndarray:
        return values * (rng.random(values.shape, np.float32) > share)

    state = optimizer.init(weights)
    for _ in range(epochs):
        orders = [(group, rng.permutation(len(group.labels))) for group in groups]
        batches = [
            (g, order[n : n + _BATCH])
            for g, order in orders
            for n in range(0, len(order) - _BATCH + 1, _BATCH)
        ]
        for n in rng.permutation(len(batches)):
            grams, dense, labels = (column[batches[n][1]] for column in batches[n][0])
            # Each of the words and the embedding must at times do without the other, or the topic would decide all.
            whole = np.ones((*labels.shape, 1), np.float32)
            vectors = dropped(dense[..., :-_PLAIN_FEATURES], 0.2) / 0.8 * dropped(whole, 0.1)
            dense = np.concatenate([vectors, dense[..., -_PLAIN_FEATURES:]], -1)
            grams = dropped(grams, 0.2) * dropped(whole, 0.05).astype(np.int32)
            kept = dropped(np.repeat(whole * (labels >= 0)[..., None], shapes["first"][1], -1), 0.15) / 0.85
            weights, state = step(weights, state, grams, dense, labels, kept.astype(np.float32))
    return weights


def save(
    path: Path, members: Sequence[dict[str, Any]], vocabulary: dict[str, int], labels: Sequence[str]
) -> None:
    arrays: dict[str, Any] = {
        name: np.array([member[name] for member in members], np.float16) for name in members[0]
    }
    arrays["grams"] = np.round(arrays["grams"] * 32) / 32  # most of the file, and this lets it compress
    words = np.frombuffer("\n".join(vocabulary).encode(), np.uint8)
    np.savez_compressed(path, labels=np.array(labels), vocabulary=words, **arrays)
