"""Local embeddings: all-MiniLM-L6-v2, quantised, on ONNX Runtime."""

import asyncio
import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import FIFOCache

from ebbing.schemas import Unavailable, batches, chunks, digest

from ..protocols import Embedder, Vectors
from ..sharing import SharedCall
from .languages import is_english
from .model_files import ModelFiles
from .multilingual import Multilingual

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

FILES = ModelFiles("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9", "EBBING_MODEL_DIR")
DIMENSIONS = 384
_MAX_TOKENS = 256
_INLINE_CHARS = 300
_TEXTS_A_JOB, _CHARS_A_JOB = 16, 2_000
_FEW_TEXTS = 4
_RECENT_VECTORS = 2_000
_WEIGHTS = "onnx/model_quantized.onnx"


def _session(weights: str, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.force_spinning_stop", "1")  # no busy waiting between texts
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


def _give_way() -> None:
    """A backlog's facts can wait for a query. Only on Linux is a priority the thread's own."""
    if sys.platform == "linux":
        with suppress(OSError):  # a sandbox may forbid it
            os.nice(10)


class MiniLM(Embedder):
    """Facts take a core each, for throughput. With `for_queries` a query takes two, for latency.

    The products are of integers, so a vector is the same either way. All is loaded on first use.
    """

    name = "all-MiniLM-L6-v2-int8"

    def __init__(
        self, folder: Path | None = None, *, for_queries: bool = True, others: Multilingual | None = None
    ) -> None:
        """`others` embeds the text that is not English. Without it, all text is taken for English."""
        self._others, self.multilingual, self._for_queries = others, others is not None, for_queries
        cores = os.cpu_count() or 1
        self._folder, self._query_cores = folder, min(cores, 2) if for_queries else 1
        # One more than the cores, since a thread waits for the interpreter between texts.
        self._width = min(cores, 4) + 1
        self._threads = ThreadPoolExecutor(self._width, "embed", _give_way)
        self._sessions: dict[int, Any] = {}
        self._batches = 0
        self._shared = SharedCall(self._on_threads, self._width * _TEXTS_A_JOB)
        self._loading = threading.Lock()
        # The local extractor embeds a sentence to tier it, moments before it is embedded to be stored.
        self._recent: FIFOCache[str, Vectors] = FIFOCache(_RECENT_VECTORS)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(FILES.path("tokenizer.json", self._folder))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(_MAX_TOKENS)
        return tokenizer.compile()

    def _model(self, cores: int) -> Any:
        if cores not in self._sessions:
            with self._loading:
                if cores not in self._sessions:
                    self._sessions[cores] = _session(FILES.path(_WEIGHTS, self._folder), cores)
        return self._sessions[cores]

    def reads_as_english(self, text: str) -> bool:
        return not self._others or is_english(text)

    async def check(self) -> None:
        self.query_now("warm up")
        if self._for_queries:
            self.reads_as_english("load languages")

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def embed_query(self, text: str) -> Vectors:
        if self._others and not self.reads_as_english(text) and await self._others.ready_soon():
            return await asyncio.to_thread(self._others.vector, text)
        # A short one takes a few milliseconds, and must not queue behind a backlog of facts.
        return (
            self.query_now(text)
            if len(text) <= _INLINE_CHARS
            else await asyncio.to_thread(self.query_now, text)
        )

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """A round is about a job for each thread, and is all that another caller's texts can wait behind."""
        vectors, done = np.empty((len(texts), DIMENSIONS), np.float32), 0
        for some in batches(texts, self._width * _TEXTS_A_JOB, self._width * _CHARS_A_JOB, len):
            if done:  # a round of known texts awaits nothing
                await asyncio.sleep(0)
            vectors[done : done + len(some)] = await self._round(some)
            done += len(some)
        return vectors

    async def _round(self, texts: Sequence[str]) -> list[Vectors]:
        keys = [digest(text) for text in texts]
        known = {key: self._recent[key] for key in keys if key in self._recent}
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        if self._others and not all(map(is_english, new.values())):
            await self._others.ready()
        if new:
            few = len(new) <= _FEW_TEXTS and sum(map(len, new.values())) <= _INLINE_CHARS
            known |= await (self._shared(new) if few else self._on_threads([new]))
        return [known[key] for key in keys]

    async def _on_threads(self, asked: list[dict[str, str]]) -> dict[str, Vectors]:
        """Each caller's texts by key. Lone turns share a job, since every job costs waits for the interpreter."""
        texts = {key: text for own in asked for key, text in own.items()}
        parts = batches(texts.values(), _TEXTS_A_JOB, _CHARS_A_JOB, len)
        try:
            jobs = [asyncio.wrap_future(self._threads.submit(self.embed_now, part)) for part in parts]
        except RuntimeError:  # not the texts' fault: they must wait for the next start
            raise Unavailable("the process is exiting") from None
        self._batches += 1
        try:
            made = dict(zip(texts, chain(*await asyncio.gather(*jobs)), strict=True))
        finally:
            self._batches -= 1
        self._recent.update(made)
        return made

    def query_now(self, text: str) -> Vectors:
        vector: Vectors = self._vectors([text], 1 if self._batches else self._query_cores)[0]
        return vector

    def embed_now(self, texts: Sequence[str]) -> Vectors:
        if not self._others or all(map(is_english, texts)):
            return self.english_now(texts)
        return np.array(
            [self._vectors([t], 1)[0] if is_english(t) else self._others.vector(t) for t in texts]
        )

    def english_now(self, texts: Sequence[str]) -> Vectors:
        parts = (self._vectors(part, 1) for part in chunks(texts, _TEXTS_A_JOB))
        return np.concatenate([np.empty((0, DIMENSIONS), np.float32), *parts])

    def _vectors(self, texts: Sequence[str], cores: int) -> Vectors:
        """One text a run: a quantised vector would otherwise depend on its batch.

        Nothing comes between the runs, since each numpy call could mean another wait for the interpreter.
        """
        run, tokens = self._model(cores).run, [self._tokenizer.encode(text).ids for text in texts]
        inputs = [
            {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
            for ids in tokens
        ]
        states = np.concatenate([run(None, each)[0][0] for each in inputs])
        pooled: Vectors = np.add.reduceat(states, [0, *accumulate(map(len, tokens[:-1]))])
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        return pooled
