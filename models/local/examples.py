"""The labelled examples that the local extractor learns from, and a cache of their embeddings."""

import asyncio
import contextlib
import tomllib
import uuid
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from ebbing.memory import Profile
from ebbing.schemas import Tier, chunks, digest

from ..protocols import Embedder, Vectors

_FILE = Path(__file__).parent / "data" / "examples.toml"
_BATCH = 256


class Kind(NamedTuple):
    """Sentences that are treated alike. Those of a kind with no tier are not worth keeping."""

    examples: Sequence[str]
    tier: Tier | None = None
    category: str = "other"
    importance: float = 0.5
    from_profile: bool = False


def kinds_for(profile: Profile) -> list[Kind]:
    tables = tomllib.loads(_FILE.read_text(encoding="utf-8")).values()
    kinds = [Kind(**table | {"examples": table["examples"].splitlines()}) for table in tables]
    for name, category in profile.categories.items():
        if category.examples:
            like = next((k for k in kinds if k.tier and k.category == name), Kind((), "long", name, 0.7))
            kinds.append(Kind(category.examples, category.tier or like.tier, name, like.importance, True))
    return kinds


def _save(path: Path, vectors: Vectors) -> None:
    """A read-only home costs only time. The rename keeps other processes from reading half a file."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{uuid.uuid4().hex}.npy")
        np.save(partial, vectors)
        partial.replace(path)


async def _cached(texts: Sequence[str], embedder: Embedder) -> Vectors:
    path = platformdirs.user_cache_path("ebbing") / f"examples-{digest(embedder.name, texts)}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        cached: Vectors = np.load(path)
        return cached
    vectors = np.vstack(await asyncio.gather(*map(embedder.embed, chunks(texts, _BATCH))))
    _save(path, vectors)
    return vectors


async def embedded(kinds: Sequence[Kind], embedder: Embedder) -> Vectors:
    """A row for each example. The built-in ones are cached apart, so that all profiles share them."""
    groups = groupby(kinds, key=lambda kind: kind.from_profile)
    texts = [[text for kind in group for text in kind.examples] for _, group in groups]
    return np.vstack([await _cached(group, embedder) for group in texts])
