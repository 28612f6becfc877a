"""Local embeddings: all-MiniLM-L6-v2, quantised, on ONNX Runtime."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ebbing.schemas import Misconfigured, Unavailable

from .protocols import Vectors

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
_MAX_TOKENS = 256
_INLINE_CHARS = 300


def _file(name: str, folder: Path | None) -> str:
    if folder:
        if not (folder / name).is_file():
            raise Misconfigured(f"EBBING_MODEL_DIR must be a copy of {REPOSITORY}, but has no {name}")
        return str(folder / name)
    import huggingface_hub

    # Asking the cache first keeps start-up off the network.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(REPOSITORY, name), str):
        return cached
    try:
        return huggingface_hub.hf_hub_download(REPOSITORY, name)
    except OSError as error:
        raise Misconfigured(
            f"cannot download {REPOSITORY} from huggingface.co; set EBBING_MODEL_DIR to a copy of it"
        ) from error


class MiniLM:
    name = "all-MiniLM-L6-v2-int8"
    multilingual = False

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "embed")

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        """Loaded on first use: most commands never embed."""
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(_file("tokenizer.json", self._folder))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(_MAX_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        weights = _file("onnx/model_quantized.onnx", self._folder)
        return tokenizer.compile(), onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    async def check(self) -> None:
        self.embed_now(["warm up"])

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        # A short query takes about a millisecond, and must not queue behind a backlog of facts.
        if len(texts) <= 1 and sum(map(len, texts)) <= _INLINE_CHARS:
            return self.embed_now(texts)
        try:
            work = self._threads.submit(self.embed_now, texts)
        except RuntimeError:  # not the texts' fault: they must wait for the next start
            raise Unavailable("the process is exiting") from None
        return await asyncio.wrap_future(work)

    def embed_now(self, texts: Sequence[str]) -> Vectors:
        """One text at a time: a quantised vector would otherwise depend on its batch."""
        vectors = np.empty((len(texts), DIMENSIONS), np.float32)
        for row, text in enumerate(texts):
            tokenizer, session = self._model
            ids = np.array([tokenizer.encode(text).ids], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            pooled = session.run(None, inputs)[0][0].sum(axis=0)
            vectors[row] = pooled / np.linalg.norm(pooled)
        return vectors
