"""Local embeddings: all-MiniLM-L6-v2, quantised, on ONNX Runtime."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, Truncation

from ebbing.schemas import Misconfigured, Unavailable

from .protocols import Vectors

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import huggingface_hub
import onnxruntime

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
_MAX_TOKENS = 256
_INLINE_CHARS = 300


def _file(name: str, folder: Path | None) -> str:
    if folder:
        if not (folder / name).is_file():
            raise Misconfigured(f"EBBING_MODEL_DIR must be a copy of {REPOSITORY}, but has no {name}")
        return str(folder / name)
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
        tokenizer = Tokenizer.from_file(_file("tokenizer.json", folder))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            _file("onnx/model_quantized.onnx", folder), options, providers=["CPUExecutionProvider"]
        )
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "embed")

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
            ids = np.array([self._tokenizer.encode(text).ids], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            pooled = self._session.run(None, inputs)[0][0].sum(axis=0)
            vectors[row] = pooled / np.linalg.norm(pooled)
        return vectors
