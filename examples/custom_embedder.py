"""Embeds a text as its hashed runs of three letters. It downloads nothing, and knows spelling but not meaning.

PYTHONPATH=examples EBBING_EMBEDDER=custom_embedder:Trigrams ebbing serve
"""

from zlib import crc32

import numpy as np

from ebbing import Embedder


class Trigrams(Embedder):
    name = "trigrams-512"

    async def embed(self, texts):
        vectors = np.zeros((len(texts), 512), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            padded = f"  {text.casefold()} "
            vector[[crc32(padded[n : n + 3].encode()) % 512 for n in range(len(padded) - 2)]] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
