"""A loopback LLM that replays a model's recorded answers to Ebbing's prompts.

The file has one `{"question": …, "answer": …}` on each line. A question without an answer is kept in `unanswered`.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from .scripted_llm import Json, ScriptedLLM, completion


def _key(question: Any) -> str:
    """Without the order of what was looked up, which may differ in its last digit from one processor to another."""
    if isinstance(question, dict):
        question = {name: value for name, value in question.items() if name not in ("known", "facts", "now")}
    return json.dumps(question, sort_keys=True)


def _renumbered(answer: Json, then: Json, now: Json) -> Json:
    numbers = {text: int(number) for number, text in now.items()}

    def moved(some: list[int]) -> list[int]:
        return [numbers[text] for number in some if (text := then.get(str(number))) in numbers]

    if "forget" in answer:
        return {"forget": moved(answer["forget"])}
    return {
        "facts": [
            fact
            | {
                "replaces": moved(fact.get("replaces", [])),
                "repeats": (moved([fact.get("repeats")]) or [None])[0],
            }
            for fact in answer["facts"]
        ]
    }


@dataclass
class RecordedLLM(ScriptedLLM):
    file: Path = Path()
    unanswered: list[Json] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._answers: dict[str, Json] = {}
        self._verdicts: dict[str, str] = {}
        for record in map(json.loads, self.file.read_text("utf-8").splitlines()):
            if isinstance(record["question"], list):
                self._verdicts |= zip(
                    map(_key, record["question"]), record["answer"]["verdicts"], strict=True
                )
            else:
                self._answers[_key(record["question"])] = record

    async def _chat(self, body: Json) -> web.Response:
        instructions, question = body["messages"][0]["content"], json.loads(body["messages"][-1]["content"])
        if isinstance(question, list) and all(_key(pair) in self._verdicts for pair in question):
            return completion(
                body, json.dumps({"verdicts": [self._verdicts[_key(pair)] for pair in question]})
            )
        if record := self._answers.get(_key(question)):
            shown = (
                asked.get("known") or asked.get("facts") or {} for asked in (record["question"], question)
            )
            return completion(body, json.dumps(_renumbered(record["answer"], *shown)))
        if question:
            self.unanswered.append({"instructions": instructions, "question": question})
        return completion(body, None)
