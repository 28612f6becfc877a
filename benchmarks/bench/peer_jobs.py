"""mem0's side of each benchmark. It runs in mem0's environment, in a scratch folder; see `peer`."""

import hashlib
import json
import site
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit
from uuid import uuid4

from mem0 import Memory

Users = dict[str, list[str]]
Env = dict[str, str]


class Embedder:
    def __init__(self) -> None:
        from ebbing.models import MiniLM

        self._model = MiniLM()

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        """Its searches get the two cores that Ebbing's get. `ingest` has many threads, which do better on one."""
        if memory_action == "search" and threading.current_thread() is threading.main_thread():
            return list(self._model.query_now(text).tolist())
        return self.embed_batch([text])[0]

    def embed_batch(self, texts: list[str], memory_action: str | None = None) -> list[list[float]]:
        return list(self._model.embed_now(texts).tolist())


class OneAtATime:
    """The embedded stores change shared arrays and files with no lock of their own."""

    def __init__(self, store: Any) -> None:
        self._store, self._lock = store, threading.Lock()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            with self._lock:
                return getattr(self._store, name)(*arguments, **named)

        return call


_embedder = cache(Embedder)


def _memory(store: str, llm: Env | None = None, **config: Any) -> Memory:
    folder = mkdtemp(dir=".")
    own = {
        "qdrant": {"path": f"{folder}/store", "on_disk": True},
        "faiss": {"path": f"{folder}/store", "distance_strategy": "cosine"},
    }.get(store, {})
    access = {"api_key": llm["OPENAI_API_KEY"], "openai_base_url": llm["OPENAI_BASE_URL"]} if llm else {}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": store, "config": {"embedding_model_dims": 384, **own, **config}},
            "embedder": {"config": {"api_key": "unused"}},
            "llm": {"config": {"model": "scripted", "api_key": "unused", **access}},
            "history_db_path": f"{folder}/history.db",
        }
    )
    memory.embedding_model = _embedder()
    if not llm:
        memory.llm = None
    return memory


@contextmanager
def _on_weaviate(cluster: Env) -> Iterator[Memory]:
    """mem0 assumes a gRPC port and an automatic schema, so it is handed a client and the missing property."""
    import weaviate
    from weaviate.classes.config import DataType, Property

    url, name = urlsplit(cluster["EBBING_WEAVIATE"]), f"Mem0_{uuid4().hex}"
    secure, grpc_port = url.scheme == "https", int(cluster["EBBING_WEAVIATE_GRPC_PORT"])
    with weaviate.connect_to_custom(
        *(url.hostname, url.port or (443 if secure else 80), secure, url.hostname, grpc_port, secure),
        auth_credentials=cluster.get("EBBING_WEAVIATE_API_KEY"),
        skip_init_checks=True,
    ) as client:
        try:
            with patch.multiple(
                weaviate, connect_to_custom=lambda *_, **__: client, connect_to_local=lambda **_: client
            ):
                memory = _memory("weaviate", collection_name=name, cluster_url=url.geturl())
            client.collections.use(name).config.add_property(
                Property(name="text_lemmatized", data_type=DataType.TEXT)
            )
            yield memory
        finally:
            client.collections.delete(name)


@contextmanager
def _opened(store: str, cluster: Env | None) -> Iterator[Memory]:
    with _on_weaviate(cluster) if cluster else _memory(store) as memory:
        yield memory


@cache
def _stored_vector(text: str) -> list[float]:
    return _embedder().embed(text)


def _fill(memory: Memory, users: Users) -> None:
    """In bulk, with the fields that `add` writes."""
    now = datetime.now(UTC).isoformat()
    payloads = [
        {"user_id": user, "data": text, "text_lemmatized": text, "created_at": now, "updated_at": now}
        | {"hash": hashlib.md5(text.encode()).hexdigest()}
        for user, texts in users.items()
        for text in texts
    ]
    memory.vector_store.insert(
        vectors=[_stored_vector(payload["data"]) for payload in payloads],
        ids=[str(uuid4()) for _ in payloads],
        payloads=payloads,
    )


def _searches(memory: Memory, user: str, questions: list[str], top_n: int, seconds: float) -> dict[str, Any]:
    memory.search("Is anything warm yet?", filters={"user_id": user})
    times, found, end = [], 0, time.monotonic() + seconds
    for question in questions:
        started = time.perf_counter()
        found += len(memory.search(question, top_k=top_n, filters={"user_id": user})["results"])
        times.append(1000 * (time.perf_counter() - started))
        if time.monotonic() > end:
            break
    return {"ms": times, "results": found / len(times)}


def search(
    stores: list[str],
    contents: list[Users],
    questions: Users,
    top_n: int,
    seconds: float,
    cluster: Env | None = None,
) -> dict[str, list[dict[str, Any]]]:
    """For each of `contents` a new store of each kind, and in it the timings of each user who has `questions`."""

    def timings(store: str, users: Users) -> dict[str, Any]:
        with _opened(store, cluster) as memory:
            _fill(memory, users)
            return {u: _searches(memory, u, questions[u], top_n, seconds) for u in users if u in questions}

    return {store: [timings(store, users) for users in contents] for store in stores}


def ranked(
    store: str, texts: list[str], questions: list[str], top_n: int, cluster: Env | None = None
) -> list[list[str]]:
    """The texts that each question finds, in a store that holds nothing else."""
    with _opened(store, cluster) as memory:
        _fill(memory, {"reader": texts})
        found = (memory.search(q, top_k=top_n, filters={"user_id": "reader"})["results"] for q in questions)
        return [[result["memory"] for result in results] for results in found]


def ingest(
    store: str, llm: Env, users: Users, together: bool, width: int, seconds: float
) -> dict[str, float]:
    """Each user's turns in order, `width` users at a time. No `add` begins after `seconds`."""
    memory = _memory(store, llm)
    memory.vector_store = OneAtATime(memory.vector_store)
    started = time.monotonic()

    def converse(user: str) -> int:
        turns, done = [{"role": "user", "content": text} for text in users[user]], 0
        for messages in [turns] if together else [[turn] for turn in turns]:
            if time.monotonic() - started > seconds:
                break
            assert len(memory.add(messages, user_id=user)["results"]) == len(messages), "a fact was lost"
            done += len(messages)
        return done

    with ThreadPoolExecutor(width) as threads:
        turns = sum(threads.map(converse, users))
    return {"turns": turns, "seconds": time.monotonic() - started}


def converse(store: str, llm: Env, known: list[str], exchanges: list[list[dict[str, str]]]) -> list[float]:
    """Milliseconds for each `add` of one user, who has `known` stored."""
    memory, times = _memory(store, llm), []
    _fill(memory, {"speaker": known})
    for messages in exchanges:
        started = time.perf_counter()
        assert memory.add(messages, user_id="speaker")["results"], "a fact was lost"
        times.append(1000 * (time.perf_counter() - started))
    return times


if __name__ == "__main__":
    # Last on the path, so that Ebbing's environment supplies the embedder and replaces nothing of mem0's.
    site.addsitedir(sys.argv[1])
    print(json.dumps(globals()[sys.argv[2]](**json.load(sys.stdin))))
