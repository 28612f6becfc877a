"""A scripted OpenAI-compatible server on loopback, for tests and load. It says nothing about quality.

with ScriptedLLM(latency=0.5) as llm:
    os.environ.update(llm.env)

python -m harness.scripted_llm --port 8090 --latency 0.5 --fault-rate 0.05 --seed 1 --reword
"""

import argparse
import asyncio
import json
import random
import re
import signal
import threading
import zlib
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from aiohttp import web

Json = dict[str, Any]

FAULTS = ("429", "500", "hang", "refusal", "truncated", "prose", "straggler")
DIMENSIONS = 64
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s|$)|$)", re.MULTILINE)
_HOME = re.compile(r"I (?:live in|(?:just )?moved to) ")
_LABELS = {"category": "other", "tier": "long", "importance": 0.5, "entities": [], "event_date": None}


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message}}, status=status)


def completion(body: Json, content: str | None, finish: str = "stop") -> web.Response:
    message = {"role": "assistant", "content": content, "refusal": None if content is not None else "No."}
    asked = len(json.dumps([body["messages"], body.get("response_format")])) // 4
    answered = len(content or "") // 4
    return web.json_response(
        {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": asked,
                "completion_tokens": answered,
                "total_tokens": asked + answered,
            },
        }
    )


def _embeddings(texts: Sequence[str]) -> web.Response:
    """Hashed bags of words: texts that share words are close."""
    rows = []
    for index, text in enumerate(texts):
        counts = Counter(zlib.crc32(word.encode()) % DIMENSIONS for word in re.findall(r"\w+", text.lower()))
        rows.append({"index": index, "embedding": [counts[i] + 0.01 for i in range(DIMENSIONS)]})
    return web.json_response({"data": rows, "usage": {"prompt_tokens": sum(map(len, texts)) // 4}})


@dataclass
class ScriptedLLM:
    """Each sentence of a user's turn that ends in a full stop becomes a fact, and a home replaces a home.

    POISON is always refused. Every setting but `port` and `seed` may be changed while it runs.
    """

    port: int = 0
    latency: float = 0
    down: bool = False
    reword: bool = False
    verdict: str = "distinct"
    fault_rate: float = 0
    faults: Sequence[str] = FAULTS
    seed: int = 0
    straggle: float = 5
    api_key: str = "scripted-key"
    model: str | None = None
    """The only model that it has. By default it has all but those with "missing" in their name."""
    labels: Json = field(default_factory=dict)
    """Laid over every fact's labels, as in `{"tier": "short"}`."""
    script: deque[str | Json] = field(default_factory=deque)
    """The next answers: a fault's name, an HTTP status, the reply's text, or its JSON."""
    objection: Callable[[Json], str | None] = lambda body: None
    """Gives the message of a 400 for a request that is to get one."""
    record: bool = True
    requests: list[Json] = field(default_factory=list)
    injected: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    in_flight: int = 0
    peak_in_flight: int = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def env(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": self.api_key}

    def __enter__(self) -> Self:
        self._random = random.Random(self.seed)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="scripted-llm", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *error: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self) -> None:
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/v1/{route:chat/completions|embeddings}", self._handle)
        app.router.add_get("/stats", self._stats)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=1024).start()
        self.port = self._runner.addresses[0][1]

    async def _stats(self, request: web.Request) -> web.Response:
        stats = {"calls": self.calls, "peak_in_flight": self.peak_in_flight, "injected": self.injected}
        return web.json_response(stats)

    async def _handle(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.calls += 1
        if self.record:
            self.requests.append(body)
        if self.down:
            return _error(503, "down")
        if request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return _error(401, "Incorrect API key provided")
        if "missing" in body["model"] or self.model not in (None, body["model"]):
            return _error(404, f"The model `{body['model']}` does not exist")
        if objection := self.objection(body):
            return _error(400, objection)
        if "input" in body:
            return _embeddings([body["input"]] if isinstance(body["input"], str) else body["input"])
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            return await self._chat(body)
        finally:
            self.in_flight -= 1

    def _next_step(self) -> str | Json | None:
        if self.script:
            return self.script.popleft()
        if self._random.random() >= self.fault_rate:
            return None
        fault = self._random.choice(self.faults)
        self.injected[fault] += 1
        return fault

    async def _chat(self, body: Json) -> web.Response:
        step, data = self._next_step(), body["messages"][-1]["content"]
        question = json.loads(data)
        answer = json.dumps(self._answer(question))
        await asyncio.sleep(self.latency + {"hang": 3600, "straggler": self.straggle}.get(str(step), 0))
        if step == "refusal" or _poisoned(question):
            return completion(body, None)
        match step:
            case None | "straggler" | "hang":
                return completion(body, answer)
            case "truncated":
                return completion(body, answer[: len(answer) // 2], "length")
            case "prose":
                return completion(body, f"Sure, here it is:\n```json\n{answer}\n```\nAnything else?")
            case str() if step.isdecimal():
                # Real providers echo the input in their errors, and that must not reach a log.
                return _error(int(step), f"Could not process {data}")
            case _:
                return completion(body, step if isinstance(step, str) else json.dumps(step))

    def _answer(self, question: Json | list[Json]) -> Json:
        labels = _LABELS | self.labels
        if isinstance(question, list):
            return {"verdicts": [self.verdict] * len(question)}
        if "request" in question:
            return {"forget": []}
        if "fact" in question:
            return labels
        homes = [int(number) for number, text in question.get("known", {}).items() if _HOME.match(text)]
        facts = [
            {"turn": message["turn"], "quote": sentence, "fact": self._worded(sentence), **labels}
            | {"replaces": homes if _HOME.match(sentence) else []}
            for message in question.get("messages", ())
            if "turn" in message and message["role"] == "user"
            for sentence in _SENTENCE.findall(message["text"])
            if sentence.endswith(".")
        ]
        return {"facts": facts}

    def _worded(self, sentence: str) -> str:
        return f"{sentence[:-1]} (wording {self.calls})." if self.reword else sentence


def _poisoned(question: Json | list[Json]) -> bool:
    """As context it is harmless, so that the turns after a poison turn get through."""
    if isinstance(question, list):
        return False
    asked = [m for m in question["messages"] if "turn" in m] if "messages" in question else question
    return "POISON" in str(asked)


def main() -> None:
    parser = argparse.ArgumentParser(description="A scripted OpenAI-compatible server on loopback.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0, help="seconds a call")
    parser.add_argument("--fault-rate", type=float, default=0)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reword", action="store_true")
    stop = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)
    with ScriptedLLM(**vars(parser.parse_args()), record=False) as llm:
        print(json.dumps(llm.env), flush=True)
        signal.sigwait(stop)


if __name__ == "__main__":
    main()
