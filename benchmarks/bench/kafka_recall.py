"""Recall over Kafka, idle and during a backlog of turns.

Idle, queries run back to back, beside the same queries in-process, a bare aiokafka round trip with a reply of
the same size, and mem0 on the same Weaviate. During the backlog they are sent at a fixed rate whether or not
earlier ones have been answered, so that a stall counts against every query that it delays.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from ebbing import Client, connect
from ebbing.schemas import DeadlineExceeded, encode
from ebbing.stores import Database
from harness.deployments import Deployment

from . import peer
from .common import Cell, Options, Table, check, facts, percentile, queries
from .driving import TOP_N, WARM_UP, backlog, deployed, fill, interleaved, recalling, running, spread, timed
from .echo import round_trips
from .llm import LLMProcess

_USER = "reader"
_RATE = 25
_IDLE_SECONDS = 6
_LAYOUTS = {"cluster": "one worker, over Kafka", "embedded": "`ebbing serve`, embedded, over HTTP"}


def run(options: Options) -> list[Table]:
    known = facts(100 if options.quick else 1_000)
    writers, seconds = (50, 4) if options.quick else (1_000, 90)
    idle = asyncio.run(_idle(options, known, queries(WARM_UP + (60 if options.quick else 500))))
    with LLMProcess(options.scratch(), 0.5) as llm:
        rows = [asyncio.run(_busy(options, llm, mode, known, writers, seconds)) for mode in _LAYOUTS]
    headings = ["runtime", "idle p95", "p50", "p95", "p95 ÷ idle", "queries", "missed", "turns applied"]
    note = (
        f"Milliseconds, at {_RATE} queries a second, from when {10 * writers:,} turns of {writers:,} other users"
        f" are accepted until they are applied, or for {seconds} s at most. The LLM is scripted and takes 500 ms."
        " A missed query got no answer by the default deadline, and counts with the time that it took to fail."
    )
    return [idle, Table("Recall during a backlog", headings, rows, note)]


async def _idle(options: Options, known: list[str], questions: list[str]) -> Table:
    async with running(options, "embedded") as client:
        await fill(client, {_USER: known})
        inside = await timed(recalling(client, _USER), questions)
        reply_bytes = len(encode(await client.context(_USER, questions[0])))
    async with deployed(options, "cluster") as deployment:
        worker, settings = deployment.worker(), deployment.settings
        async with deployment.client() as client:
            await fill(client, {_USER: known})
            over = await timed(recalling(client, _USER), questions)
            empty = await timed(lambda _: client.ask({"user_id": _USER, "view": "wait"}), questions)
        worker.kill()
        brokers = ",".join(settings.kafka)
        async with round_trips(deployment.folder, brokers, settings.topic_prefix, reply_bytes) as exchange:
            bare = await timed(exchange, questions)
    rows: list[list[Cell]] = [
        ["Ebbing over Kafka", *spread(over)],
        ["Ebbing in-process", *spread(inside)],
        ["a query that asks for nothing, through Faust", *spread(empty)],
        ["bare aiokafka round trip", *spread(bare)],
        ["in-process + 2 round trips", percentile(inside, 50) + 2 * percentile(bare, 50), None],
        ["mem0 on the same Weaviate", *spread(_mem0(options, known, questions[WARM_UP:]))],
    ]
    note = (
        f"Milliseconds, over {len(over)} unseen queries back to back, for a hot user with {len(known):,} memories,"
        f" with reinforcement on. One worker has every role, on {settings.partitions} partitions. The bare"
        f" round trip is between two processes and returns {reply_bytes:,} bytes, as a reply does. {peer.METHOD}"
        " It calls Weaviate directly, with no Kafka."
    )
    return Table("Recall over Kafka", ["path", "p50", "p99"], rows, note)


def _mem0(options: Options, known: list[str], questions: list[str]) -> list[float] | None:
    if not options.peer:
        return None
    work = {"contents": [{_USER: known}], "questions": {_USER: questions}, "top_n": TOP_N, "seconds": 4}
    stores = peer.mem0(options, "search", stores=["weaviate"], cluster=options.cluster_env, **work)
    timings = stores["weaviate"][0][_USER]
    check(timings["results"] > TOP_N / 2, "mem0 found too little")
    return list(timings["ms"])


async def _busy(
    options: Options, llm: LLMProcess, mode: str, known: list[str], writers: int, seconds: float
) -> list[Cell]:
    questions = queries(WARM_UP + int((_IDLE_SECONDS + seconds) * _RATE), seed=1)
    quiet = WARM_UP + _IDLE_SECONDS * _RATE
    async with deployed(options, mode, **llm.env) as deployment:
        process = deployment.worker() if mode == "cluster" else deployment.server()
        async with deployment.client() if mode == "cluster" else connect(url=process.url) as client:
            await fill(client, {_USER: known})
            idle, _ = await _paced(client, questions[:quiet], asyncio.Future())
            accepted = await client.publish(interleaved(backlog(writers, 10)))
            # Only the last turns are watched: waiting for them all would be a load of its own on recall.
            drained = asyncio.create_task(client.wait(accepted[-12:]))
            times, missed = await _paced(client, questions[quiet:], drained)
            drained.cancel()
            with suppress(asyncio.CancelledError):
                await drained
        process.kill()
        applied = await _applied(deployment) if mode == "cluster" else _applied_in(deployment.settings.data)
    check(applied, "no turn of the backlog was applied")
    calm, p95 = percentile(idle[WARM_UP:], 95), percentile(times, 95)
    return [_LAYOUTS[mode], calm, percentile(times, 50), p95, p95 / calm, len(times), missed, applied]


async def _paced(
    client: Client, questions: Sequence[str], until: asyncio.Future[None]
) -> tuple[list[float], int]:
    """Each query's milliseconds, and how many missed their deadline."""

    async def ask(question: str) -> tuple[float, int | None]:
        started, found = time.perf_counter(), None
        with suppress(DeadlineExceeded):
            found = len((await client.context(_USER, question)).memories or ())
        return 1000 * (time.perf_counter() - started), found

    asked = []
    for question in questions:
        asked.append(asyncio.create_task(ask(question)))
        await asyncio.sleep(1 / _RATE)
        if until.done():
            break
    times, found = zip(*await asyncio.gather(*asked), strict=True)
    check(found.count(0) <= 0.1 * len(found), "too many queries found nothing")
    return list(times), found.count(None)


def _applied_in(folder: Path) -> int:
    with closing(Database(folder)) as database:
        return int(database.query("SELECT count(*) FROM changes WHERE verb = 'applied'")[0][0])


async def _applied(deployment: Deployment) -> int:
    """With the worker stopped, a silent second is the end of the topic."""
    applied = 0
    async with deployment.client() as client, client.changes(from_start=True) as changes:
        with suppress(TimeoutError):
            async with asyncio.timeout(10) as silence:
                async for change in changes:
                    applied += change.verb == "applied"
                    silence.reschedule(asyncio.get_running_loop().time() + 1)
    return applied
