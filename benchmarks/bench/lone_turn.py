"""What one turn costs when it comes alone: tokens, dollars and time.

A user with a warm store says one new fact at a time, each after an assistant's message, so the context of
recent turns is full. Tokens are counted from the requests that the scripted LLM receives, in the same way for
both systems: every message, and the response schema. Time runs from the publish to the memory's change event.
"""

import asyncio
import json
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import mean
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from harness.scripted_llm import Json

from . import peer
from .common import Cell, Options, Table, check, facts, percentile, queries
from .driving import MODES, fill, running
from .llm import BilingualLLM, LLMProcess

_TOKENIZER = "openai-community/gpt2"
_USER = "speaker"
_CONTEXT = 6
"""Exchanges that only fill the context."""
_LATENCY = 0.2

Exchanges = list[list[dict[str, str]]]
Calls = Sequence[tuple[Json, str]]


def run(options: Options) -> list[Table]:
    size, count = (50, 5) if options.quick else (200, 30)
    said = facts(size + _CONTEXT + count)
    known = said[:size]
    exchanges = [
        [
            {"role": "assistant", "content": f"Thanks, that is good to know. Earlier you asked: {question}"},
            {"role": "user", "content": fact},
        ]
        for question, fact in zip(queries(_CONTEXT + count), said[size:], strict=True)
    ]
    setting = f"{count} turns of one sentence, from a user with {size} memories and a conversation under way"
    return [_tokens(options, known, exchanges, setting), _delays(options, known, exchanges, setting)]


async def converse(
    options: Options,
    mode: str,
    llm: Mapping[str, str],
    calls: Callable[[], int],
    known: list[str],
    exchanges: Exchanges,
) -> list[tuple[float, range]]:
    """For each turn its milliseconds, and the numbers of the LLM calls that it caused."""
    turns = []
    async with running(options, mode, **llm) as client:
        await fill(client, {_USER: known})
        async with client.changes(_USER) as changes:
            for assistant, user in exchanges:
                await client.add(assistant, user_id=_USER, session_id="chat")
                await anext(change async for change in changes if change.verb == "applied")
                before, started = calls(), time.perf_counter()
                await client.add(user, user_id=_USER, session_id="chat")
                change = await asyncio.wait_for(anext(changes), 30)
                turns.append((1000 * (time.perf_counter() - started), range(before, calls())))
                check(change.data.memory, f"a turn's first event was {change.verb}, with no memory")
                await anext(change async for change in changes if change.verb == "applied")
    return turns[_CONTEXT:]


def _tokens(options: Options, known: list[str], exchanges: Exchanges, setting: str) -> Table:
    with BilingualLLM() as llm:
        made = llm.exchanges
        turns = asyncio.run(converse(options, "embedded", llm.env, made.__len__, known, exchanges))
        systems = {"Ebbing": [[made[number] for number in numbers] for _, numbers in turns]}
        if options.peer:
            made.clear()
            peer.mem0(options, "converse", store="faiss", llm=llm.env, known=known, exchanges=exchanges)
            check(len(made) == len(exchanges), "mem0 did not make one call a turn")
            systems["mem0"] = [[call] for call in made[_CONTEXT:]]
    tokenizer = Tokenizer.from_file(hf_hub_download(_TOKENIZER, "tokenizer.json")).compile()
    prompt_price, reply_price = options.price
    return Table(
        "Tokens for a lone turn",
        ["system", "calls", "prompt tokens", "most", "reply tokens", "dollars a write"],
        [[name, *_bill(tokenizer, turns, options.price)] for name, turns in systems.items()],
        f"Means over {setting}. Judge calls and response schemas are included, counted with the tokenizer of"
        f" {_TOKENIZER}; a provider's own count will differ. The price is ${prompt_price:.2f} a million prompt"
        f" tokens and ${reply_price:.2f} a million reply tokens, with no discount for cached prompts. The replies"
        " are scripted.",
    )


def _bill(tokenizer: Any, turns: Sequence[Calls], price: tuple[float, float]) -> list[Cell]:
    def count(*texts: str) -> int:
        return sum(len(tokenizer.encode(text).ids) for text in texts)

    def asked(body: Json) -> int:
        schema = json.dumps(body.get("response_format", {}), separators=(",", ":"))
        return count(schema, *(f"{message['role']}\n{message['content']}" for message in body["messages"]))

    prompts = [sum(asked(body) for body, _ in calls) for calls in turns]
    reply = mean(count(*(text for _, text in calls)) for calls in turns)
    dollars = (mean(prompts) * price[0] + reply * price[1]) / 1e6
    return [mean(map(len, turns)), mean(prompts), max(prompts), reply, dollars]


def _delays(options: Options, known: list[str], exchanges: Exchanges, setting: str) -> Table:
    own = {}
    with LLMProcess(options.scratch(), _LATENCY) as llm:
        for mode in MODES:
            turns = asyncio.run(
                converse(options, mode, llm.env, lambda: llm.stats()["calls"], known, exchanges)
            )
            own[f"Ebbing, {mode}"] = [(ms, len(calls)) for ms, calls in turns]
        if options.peer:
            times = peer.mem0(
                options, "converse", store="faiss", llm=llm.env, known=known, exchanges=exchanges
            )
            own["mem0, FAISS"] = [(ms, 1) for ms in times[_CONTEXT:]]
    rows: list[list[Cell]] = []
    for name, timings in own.items():
        rest = [ms - 1000 * _LATENCY * calls for ms, calls in timings]
        rows.append([name, percentile(rest, 50), percentile(rest, 95), mean(calls for _, calls in timings)])
    return Table(
        "From a lone turn to its change event, less the LLM's time",
        ["system", "p50", "p95", "calls"],
        rows,
        f"Milliseconds, over {setting}. The scripted LLM's {1000 * _LATENCY:.0f} ms is taken off for each call, so a"
        " turn that needs the judge waits for the LLM twice. mem0 has no event: its time is that of `add`.",
    )
