"""Live chat on a cluster: lone turns, one from each of many users, through one worker.

A new user costs no read of the store. A returning one has three earlier turns, and the worker has been restarted
since, so that it holds nobody in RAM. `--baseline` names the `ebbing` program of another release, which is run
through the same turns on the same servers.
"""

import asyncio
import time
from collections import Counter
from pathlib import Path
from typing import Any

from ebbing import Client
from harness.deployments import EBBING

from . import peer
from .common import Cell, Options, Table, check
from .driving import backlog, deployed, interleaved
from .llm import LLMProcess

_LATENCY, _IN_FLIGHT = 0.5, 256
_EARLIER_TURNS = 3
_TIMEOUT_SECONDS = 600


async def rate(client: Client, turns: list[dict[str, str]]) -> float:
    """Turns a second, from the first publish to the last outcome event."""
    seen = Counter[str]()
    async with client.changes() as changes, asyncio.timeout(_TIMEOUT_SECONDS):
        started = time.perf_counter()
        await client.add(turns)
        while seen["applied"] + seen["failed"] < len(turns):
            seen[(await anext(changes)).verb] += 1
        seconds = time.perf_counter() - started
    check(not seen["failed"] and seen["added"] >= 0.8 * len(turns), f"the events were {dict(seen)}")
    return len(turns) / seconds


async def _rates(options: Options, program: Path, users: int, **settings: Any) -> list[float]:
    turns = interleaved(backlog(users, _EARLIER_TURNS + 1))
    async with deployed(options, "cluster", **settings) as deployment:
        worker = deployment.process("worker")
        worker.program = [program]
        worker.start()
        async with deployment.client() as client:
            warm_up = [turn | {"user_id": f"warm-{turn['user_id']}"} for turn in turns[-users // 4 :]]
            await rate(client, warm_up)
            new = await rate(client, turns[:users])
            await rate(client, sorted(turns[users:-users], key=lambda turn: turn["user_id"]))
            await asyncio.to_thread(worker.stop)
            await asyncio.to_thread(worker.start)
            await rate(client, [turn | {"user_id": f"more-{turn['user_id']}"} for turn in warm_up])
            return [new, await rate(client, turns[-users:])]


def run(options: Options) -> list[Table]:
    users = 60 if options.quick else 1_000
    programs = {"Ebbing": EBBING} | ({"baseline": options.baseline} if options.baseline else {})
    rows: list[list[Cell]] = [
        [name, "none", *asyncio.run(_rates(options, program, users))] for name, program in programs.items()
    ]
    with LLMProcess(options.scratch(), _LATENCY) as llm:
        with_llm = {"llm_concurrency": _IN_FLIGHT, **llm.env}
        rows.append(["Ebbing", "scripted", *asyncio.run(_rates(options, EBBING, users, **with_llm))])
        work = {"llm": llm.env, "users": backlog(users, 1), "width": _IN_FLIGHT, "seconds": 20}
        for store, name in peer.STORES.items() if options.peer else ():
            done = peer.mem0(options, "ingest", store=store, together=False, **work)
            rows.append([f"mem0, {name}", "scripted", done["turns"] / done["seconds"], None])
    note = (
        f"Turns a second, for {users:,} users with one turn each, after a warm-up. The scripted LLM takes"
        f" {1000 * _LATENCY:.0f} ms, with {_IN_FLIGHT} calls in flight. A returning user has {_EARLIER_TURNS} earlier"
        f" turns, and is not in the worker's RAM. {peer.METHOD}"
    )
    return [Table("Lone turns", ["system", "LLM", "new users", "returning users"], rows, note)]
