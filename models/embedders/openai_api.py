"""Embeddings from an OpenAI-compatible endpoint."""

from collections.abc import Sequence

import numpy as np

from ebbing.schemas import Record, TurnFailed, Unavailable, chunks

from ..endpoint import CALLS, TOKENS, BadRequest, Denied, Endpoint, Usage
from ..protocols import Embedder, Vectors

# The API counts tokens, and a token is at least a byte. Any fact fits; only a very long query is cut.
_INPUT_BYTES = 8_000
_REQUEST_BYTES = 300_000
_REQUEST_INPUTS = 2_048


class _Embedding(Record):
    index: int
    embedding: list[float]


class _Embeddings(Record):
    data: list[_Embedding]
    usage: Usage | None = None


class OpenAIEmbedder(Embedder):
    multilingual = True

    def __init__(self, model: str, api_key: str | None, base_url: str | None, timeout: float = 30) -> None:
        self.name = f"openai:{model}"
        self._endpoint = Endpoint(
            model, "EBBING_EMBEDDING_MODEL", api_key, base_url, max_in_flight=64, timeout=timeout
        )
        self._dimensions = 0

    async def check(self) -> None:
        try:
            await self._probe()
        except Denied as error:
            raise error.at_start() from None

    async def embed(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return np.empty((0, self._dimensions), np.float32)
        encoded = [text.encode()[:_INPUT_BYTES] or b" " for text in texts]
        size = min(_REQUEST_INPUTS, _REQUEST_BYTES // max(map(len, encoded)))
        inputs = [raw.decode(errors="ignore") for raw in encoded]
        try:
            return np.concatenate([await self._request(batch) for batch in chunks(inputs, size)])
        except BadRequest as error:
            status = str(error)
        await self._probe()
        raise TurnFailed(f"the embedding endpoint rejected it ({status})")

    async def close(self) -> None:
        await self._endpoint.close()

    async def _probe(self) -> None:
        try:
            await self._request(["probe"])
        except BadRequest as error:
            raise self._endpoint.refused_form(error) from None

    async def _request(self, inputs: Sequence[str]) -> Vectors:
        body = {"input": inputs, "encoding_format": "float"}
        reply = await self._endpoint.post("/embeddings", body, _Embeddings)
        CALLS.labels("embedded").inc()
        TOKENS.labels("embedding").inc(reply.usage.prompt_tokens if reply.usage else 0)
        if len(reply.data) != len(inputs):
            raise Unavailable(
                f"the embedding endpoint gave {len(reply.data)} vectors for {len(inputs)} texts"
            )
        rows = [row.embedding for row in sorted(reply.data, key=lambda row: row.index)]
        vectors = np.array(rows, np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        self._dimensions = vectors.shape[1]
        return vectors
