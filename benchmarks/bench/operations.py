"""Every operation through every interface, for a small user and a large one, with no LLM.

Python, HTTP, MCP and the CLI use the embedded runtime; Kafka has one worker and Weaviate. Each column has a store
of its own. Calls are made one at a time, and each result is checked. A CLI time is a whole process, from its
start to its exit.
"""

import asyncio
import json
import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mcp import Client as Host
from mcp import StdioServerParameters

from ebbing import Client, Embedded, Memory, Settings, connect
from ebbing.admin.rebuild import rebuild
from ebbing.importing import HEADER
from harness.deployments import EBBING, Deployment

from .common import Cell, Options, Table, check, facts, percentile, queries
from .setups import NO_SCHEDULED_SWEEP, check_recalled, median_ms, memories_of, sweep_ms, timed

Times = dict[str, float]

_USER = "someone"
_OPERATIONS = (
    *("start-up", "add, until durable", "add, until applied", "first recall", "recall", "list", "remember"),
    *("forget", "import", "export", "ingest", "sweep", "erase", "rebuild"),
)


class Workload:
    def __init__(self, size: int, repeats: int) -> None:
        texts = facts(size + size // 10 + 3 * repeats, seed=size)
        self.size, self.texts = size, texts[:size]
        self.memories = memories_of(_USER, self.texts)
        self.lapsed = memories_of(_USER, texts[size : -3 * repeats], lapsed=True)
        self.sent, self.added, self.remembered = (texts[-3 * repeats :][start::3] for start in range(3))
        self.doomed = [memory.id for memory in self.memories[:repeats]]
        self.first_question, *self.questions = queries(1 + 3 * repeats, seed=size)


async def _reads(client: Client, work: Workload) -> Times:
    times: Times = {}
    times["first recall"], _ = await timed(client.context(_USER, work.first_question))
    times["recall"], replies = await median_ms(lambda q: client.context(_USER, q), work.questions)
    check_recalled([reply.memories for reply in replies])
    for name, read in (("list", client.memories), ("export", client.export)):
        times[name], pages = await median_ms(read, [_USER] * 3)
        check(all(len(page) == work.size for page in pages), f"{name} missed memories")
    return times


async def _writes(client: Client, work: Workload) -> Times:
    times: Times = {}
    times["forget"], receipts = await median_ms(lambda key: client.forget(_USER, key), work.doomed)
    check(all(receipt.count for receipt in receipts), "nothing was forgotten")
    times["remember"], receipts = await median_ms(lambda fact: client.remember(_USER, fact), work.remembered)
    check(all(receipt.id for receipt in receipts), "nothing was remembered")
    times["add, until applied"], ids = await median_ms(
        lambda text: client.add(text, user_id=_USER, wait=True), work.added
    )
    cited = {turn_id for memory in await client.export(_USER) for turn_id in memory.source_turn_ids}
    check(cited & {turn_id for (turn_id,) in ids}, "the turns left no memory")
    durable = []
    for text in work.sent:
        took, accepted = await timed(client.publish(text, user_id=_USER))
        durable.append(took)
        await client.wait(accepted)
    return times | {"add, until durable": percentile(durable, 50)}


async def _through(client: Client, settings: Settings, work: Workload) -> Times:
    took, count = await timed(client.import_memories(_USER, work.memories))
    check(count == work.size, "the import missed memories")
    times = {"import": took} | await _reads(client, work) | await _writes(client, work)
    if not settings.url:
        await client.import_memories(_USER, work.lapsed)
        times["sweep"] = await sweep_ms(client, settings, len(work.lapsed))
    times["erase"], receipt = await timed(client.erase(_USER))
    check(receipt.count and not await client.export(_USER), "the erase left memories")
    return times


async def _rebuild_ms(settings: Settings, work: Workload) -> float:
    took, written = await timed(rebuild(settings, replace=True))
    check(written["memories"] == work.size, "the rebuild missed memories")
    return took


async def _python(options: Options, work: Workload) -> Times:
    settings = Settings.load(data=options.scratch(), **NO_SCHEDULED_SWEEP)
    async with Embedded(settings) as client:
        times = await _through(client, settings, work)
        await client.import_memories(_USER, work.memories)
    return times | {"rebuild": await _rebuild_ms(settings, work)}


async def _kafka(options: Options, work: Workload) -> Times:
    with Deployment(options.scratch(), options.cluster_env, **NO_SCHEDULED_SWEEP) as deployment:
        started, worker = await timed(asyncio.to_thread(deployment.worker))
        async with deployment.client() as client:
            times = await _through(client, deployment.settings, work)
            await client.import_memories(_USER, work.memories)
        worker.stop()
        return times | {"start-up": started, "rebuild": await _rebuild_ms(deployment.settings, work)}


async def _http(options: Options, work: Workload) -> Times:
    with Deployment(options.scratch(), **NO_SCHEDULED_SWEEP) as deployment:
        started, server = await timed(asyncio.to_thread(deployment.server))
        settings = Settings.load(url=server.url)
        async with connect(settings) as client:
            return {"start-up": started} | await _through(client, settings, work)


async def _mcp(options: Options, work: Workload) -> Times:
    folder = options.scratch()
    async with connect(data=folder) as client:
        await client.import_memories(_USER, work.memories)
    arguments = ["mcp", "--user", _USER, "--data", str(folder)]
    command = StdioServerParameters(command=str(EBBING), args=arguments, env=dict(os.environ))
    started = time.perf_counter()
    async with Host(command) as host:
        times = {"start-up": (time.perf_counter() - started) * 1000}

        async def call(tool: str, **arguments: str) -> Any:
            result = await host.call_tool(tool, arguments)
            check(not result.is_error, f"the {tool} tool failed")
            return result.structured_content

        times["first recall"], _ = await timed(call("recall", query=work.first_question))
        times["recall"], answers = await median_ms(lambda q: call("recall", query=q), work.questions)
        check_recalled([answer["memories"] for answer in answers])
        times["forget"], _ = await median_ms(lambda key: call("forget", memory_id=key), work.doomed)
        times["remember"], _ = await median_ms(lambda fact: call("remember", fact=fact), work.remembered)
    return times


async def _command(*arguments: str | Path) -> str:
    done = await asyncio.to_thread(subprocess.run, [EBBING, *arguments], capture_output=True, text=True)
    check(done.returncode == 0, f"`ebbing {arguments[0]}` failed: {done.stderr}")
    return done.stdout


def _json_lines(path: Path, records: Sequence[Memory | dict[str, Any]]) -> Path:
    lines = (r.model_dump_json() if isinstance(r, Memory) else json.dumps(r) for r in records)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


async def _cli(options: Options, work: Workload) -> Times:
    folder, user = options.scratch(), ("--user", _USER, "--json")
    times = {"start-up": (await median_ms(_command, ["--help"] * 5))[0]}

    async def ebbing(operation: str, *arguments: str | Path) -> str:
        times[operation], printed = await timed(_command(*arguments, "--data", folder / "data"))
        return printed

    await ebbing("import", "import", _json_lines(folder / "export", [HEADER, *work.memories]))
    recalled = json.loads(await ebbing("first recall", "recall", work.texts[-1], *user))
    check(recalled["memories"], "recall found nothing")
    check(len(json.loads(await ebbing("list", "memories", *user))) == work.size, "list missed memories")
    check(str(work.size) in await ebbing("rebuild", "rebuild", "--replace"), "the rebuild missed memories")
    await ebbing("forget", "forget", work.doomed[0], *user)
    await ebbing("remember", "remember", work.remembered[0], *user)
    async with connect(data=folder / "data") as client:
        await client.import_memories(_USER, work.lapsed)
    await ebbing("sweep", "sweep")
    exported = map(json.loads, (await ebbing("export", "export", "--user", _USER)).splitlines())
    check(sum(line.get("status") == "evicted" for line in exported) == len(work.lapsed), "nothing was swept")
    check(json.loads(await ebbing("erase", "erase", "--yes", *user))["count"], "nothing was erased")
    chat = _json_lines(folder / "chat.jsonl", [{"role": "user", "content": text} for text in work.texts])
    report = json.loads(await ebbing("ingest", "ingest", chat, *user))
    check(report["applied"] == work.size and report["active"], "the ingest missed turns")
    return times


_INTERFACES = {"Python": _python, "HTTP": _http, "Kafka": _kafka, "MCP": _mcp, "CLI": _cli}


def _table(options: Options, size: int) -> Table:
    work = Workload(size, 3 if options.quick else 10)
    columns = [asyncio.run(measure(options, work)) for measure in _INTERFACES.values()]
    rows: list[list[Cell]] = [[name, *(times.get(name) for times in columns)] for name in _OPERATIONS]
    note = (
        f"No LLM. Medians of {len(work.questions)} recalls, {len(work.doomed)} of each write and 3 lists and"
        " exports; the rest, and CLI commands, ran once. Start-up is `ebbing serve`, `worker` or `mcp` until"
        " ready, and `ebbing --help` (target: 300 ms). List, import, export, erase and rebuild cover the whole"
        f" user; ingest is a file of {size:,} turns; the sweep finds {len(work.lapsed)} due. Rebuild writes"
        " Weaviate anew, or re-embeds a data folder. A dash: the interface has no such call."
    )
    return Table(f"Operations on a user with {size:,} memories, ms", ["operation", *_INTERFACES], rows, note)


def run(options: Options) -> list[Table]:
    return [_table(options, size) for size in ([100] if options.quick else [100, 3_000])]
