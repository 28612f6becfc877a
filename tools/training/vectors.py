"""Embeddings of the examples, kept in the user's cache between runs."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import platformdirs


def cached(name: str, texts: Sequence[str], embed: Callable[[str], np.ndarray]) -> np.ndarray:
    path = platformdirs.user_cache_path("ebbing", ensure_exists=True) / f"training-{name}.pickle"
    known = pickle.loads(path.read_bytes()) if path.exists() else {}
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        with ThreadPoolExecutor(2) as threads:
            known.update(zip(new, threads.map(embed, new), strict=True))
        path.write_bytes(pickle.dumps(known))
    return np.array([known[text] for text in texts], np.float32)
