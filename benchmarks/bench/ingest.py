"""How fast a backlog of turns becomes memories, with a scripted LLM of 500 ms and 64 calls in flight.

Every turn states one new fact. Ebbing is timed from the first publish to the last turn's outcome event. mem0
is timed on both of its embedded stores, with one `add` a turn, and also with a caller who gathers each user's
turns into one `add`. Its backlog is cut short, since it slows as its store grows.
"""

import asyncio
import time
from collections import Counter

from . import peer
from .common import Cell, Options, Table, check
from .driving import MODES, backlog, interleaved, running
from .llm import LLMProcess

_LATENCY = 0.5
_IN_FLIGHT = 64
_TIMEOUT_SECONDS = 600

Users = dict[str, list[str]]
Run = tuple[str, int, float, int]
"""The system, the turns that it applied, its seconds and its LLM calls."""


def run(options: Options) -> list[Table]:
    many, lone, seconds = (30, 64, 1) if options.quick else (500, 500, 10)
    shapes = {
        f"Ingest of {many} users × 10 turns": backlog(many, 10),
        f"Ingest of {lone:,} users × 1 turn": backlog(lone, 1),
    }
    note = (
        f"The LLM is scripted, takes {1000 * _LATENCY:.0f} ms and has at most {_IN_FLIGHT} calls in flight, so one"
        f" call a turn allows {_IN_FLIGHT / _LATENCY:.0f} turns a second. Judge calls are counted. The cluster is"
        f" one worker, with Kafka and Weaviate. {peer.METHOD} Its stores are behind a lock, and its backlog"
        f" is cut short: no `add` begins after {seconds} s."
    )
    tables = []
    with LLMProcess(options.scratch(), _LATENCY) as llm:
        for title, users in shapes.items():
            runs = [asyncio.run(measure(options, mode, llm, users)) for mode in MODES]
            runs += _mem0(options, llm, users, seconds) if options.peer else []
            rows: list[list[Cell]] = [[name, n / took, n, took, calls / n] for name, n, took, calls in runs]
            tables.append(Table(title, ["system", "turns/s", "turns", "seconds", "calls a turn"], rows, note))
        check(llm.stats()["peak_in_flight"] <= _IN_FLIGHT, "too many LLM calls were in flight")
    return tables


async def measure(options: Options, mode: str, llm: LLMProcess, users: Users) -> Run:
    turns, seen = interleaved(users), Counter[str]()
    async with running(options, mode, **llm.env) as client, client.changes() as changes:
        calls, started = llm.stats()["calls"], time.perf_counter()
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await client.add(turns)
            async for change in changes:
                seen[change.verb] += 1
                if seen["applied"] + seen["failed"] == len(turns):
                    break
        seconds = time.perf_counter() - started
        # A few synthetic facts are close enough to confirm each other.
        check(not seen["failed"] and seen["added"] >= 0.98 * len(turns), f"the events were {dict(seen)}")
        check(await client.memories(turns[-1]["user_id"]), "the last user has no memories")
    return f"Ebbing, {mode}", len(turns), seconds, llm.stats()["calls"] - calls


def _mem0(options: Options, llm: LLMProcess, users: Users, seconds: float) -> list[Run]:
    runs = []
    work = {"llm": llm.env, "users": users, "width": _IN_FLIGHT, "seconds": seconds}
    for together in (False, True) if max(map(len, users.values())) > 1 else (False,):
        for store, name in peer.STORES.items():
            calls = llm.stats()["calls"]
            done = peer.mem0(options, "ingest", store=store, together=together, **work)
            system = f"mem0, {name}{', batched by the caller' if together else ''}"
            runs.append((system, done["turns"], done["seconds"], llm.stats()["calls"] - calls))
    return runs
