"""One scripted LLM for both systems: each gets a fact for every user message, in its own format."""

import asyncio
import json
import re
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

import httpx
from aiohttp import web

from harness.scripted_llm import Json, ScriptedLLM, completion
from harness.servers import free_ports

from .children import Child

_MEM0_MESSAGES = re.compile(r"^## New Messages\n(.*?)^## ", re.MULTILINE | re.DOTALL)


@dataclass
class BilingualLLM(ScriptedLLM):
    exchanges: list[tuple[Json, str]] = field(default_factory=list)
    """Each request with the text of its reply, if `record` is set."""

    async def _chat(self, body: Json) -> web.Response:
        if messages := _MEM0_MESSAGES.search(body["messages"][-1]["content"]):
            said = re.findall(r"^user: (.+)", messages[1], re.MULTILINE)
            found = [{"id": str(i), "text": text, "attributed_to": "user"} for i, text in enumerate(said)]
            await asyncio.sleep(self.latency)
            response = completion(body, json.dumps({"memory": found}))
        else:
            response = await super()._chat(body)
        if self.record:
            self.exchanges.append((body, json.loads(response.text or "")["choices"][0]["message"]["content"]))
        return response


class LLMProcess(Child):
    def __init__(self, folder: Path, latency: float) -> None:
        self._port = free_ports()[0]
        self.env = ScriptedLLM(self._port).env
        super().__init__(folder, "llm", self._port, latency)

    def stats(self) -> Json:
        return dict(httpx.get(f"http://127.0.0.1:{self._port}/stats", trust_env=False, verify=False).json())


if __name__ == "__main__":
    with BilingualLLM(port=int(sys.argv[1]), latency=float(sys.argv[2]), record=False):
        print("ready")
        signal.pause()
