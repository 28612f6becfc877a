"""How time and memory grow with a user's memories and with the number of users, and figures for sizing.

One store of each kind grows in four steps, and each step times writes, recalls and a sweep on its new users.
The store is filled in bulk through `Store.commit`, bypassing the agents. The vectors are real, but
each sentence is embedded once and shared between users, since embedding would otherwise take most of the run.
Weaviate is a new process, so that its RAM and disk hold nothing else.
"""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from ebbing import Client, Embedded, Settings
from ebbing.agents import PendingDecision, wall_clock
from ebbing.models import MiniLM, Vectors
from ebbing.schemas import chunks
from ebbing.stores import Database, Meta, SQLiteStore, Store
from ebbing.streams import Owners
from ebbing.wiring import Wiring
from harness import WeaviateServer, why_no_launcher
from harness.deployments import Deployment, Process
from harness.servers import HOST, free_ports
from harness.stores import opened

from .common import Cell, Options, Table, check, facts, queries
from .setups import NO_SCHEDULED_SWEEP, median_ms, memories_of, sweep_ms
from .topic_bytes import topic_bytes

_DUE = 20
_CALLS = 20
_MB = 2**20
_HEADINGS = ["step", "write, ms", "cold recall, ms", "hot recall, ms", f"sweep of {_DUE} due, ms"]


class Step(NamedTuple):
    label: str
    users: list[str]
    memories: int
    """For each user, besides those that are due."""

    def sample(self) -> list[str]:
        """The users that are timed, spread evenly."""
        return [self.users[place * len(self.users) // _CALLS] for place in range(_CALLS)]


def _steps(few: int) -> list[Step]:
    users = [f"user-{number}" for number in range(10 * few)]
    # The largest user stays within the default cap, above which a sweep must read all that they have.
    sizes = [Step(f"{n:,} memories of one user", [f"has-{n}"], n - _DUE) for n in (few, 10 * few)]
    return [*sizes, Step(f"{few:,} users", users[:few], 3), Step(f"{10 * few:,} users", users[few:], 3)]


@dataclass
class Sentences:
    texts: list[str]
    vectors: dict[str, Vectors]

    @classmethod
    def embedded(cls, count: int) -> "Sentences":
        texts = facts(count)
        return cls(texts, dict(zip(texts, MiniLM().embed_now(texts), strict=True)))

    async def fill(self, store: Store, settings: Settings, step: Step) -> None:
        now, due = wall_clock(), list(zip(step.sample(), self.texts[-_DUE:], strict=True))

        async def fill_one(place: int, user: str) -> None:
            first = place * step.memories % (len(self.texts) - _DUE - step.memories + 1)
            memories = memories_of(user, self.texts[first : first + step.memories])
            memories += memories_of(user, [text for owner, text in due if owner == user], lapsed=True)
            for some in chunks(memories, 1_000):
                pending = PendingDecision((await store.open(user)).ledger, now, settings.source)
                for memory in some:
                    pending.known.vectors[memory.id] = self.vectors[memory.fact]
                    pending.write("added", memory, "imported")
                check(await store.commit(pending.decision()), "a fill was refused")

        for some in chunks(list(enumerate(step.users)), 500):
            await asyncio.gather(*(fill_one(*each) for each in some))


async def _times(client: Client, settings: Settings, step: Step) -> list[Cell]:
    swept = await sweep_ms(client, settings, _DUE)
    users = step.sample()
    cold, _ = await median_ms(lambda user: client.context(user, "Who do I know?"), [*dict.fromkeys(users)])
    asked = list(zip(users, queries(_CALLS), strict=True))
    hot, replies = await median_ms(lambda pair: client.context(*pair, reinforce=False), asked)
    check(any(reply.memories for reply in replies), "no recall found anything")
    check(len(await client.memories(users[0])) == step.memories, "the store was not filled")
    told = list(zip(users, facts(_CALLS, seed=1), strict=True))
    write, receipts = await median_ms(lambda pair: client.remember(*pair), told)
    check(all(receipt.id for receipt in receipts), "nothing was written")
    return [write, cold, hot, swept]


async def _visit(client: Client, users: Sequence[str]) -> None:
    """Pulls every user through the cache."""
    for some in chunks(users, 32):
        listings = [{"user_id": user, "view": "list", "top_n": 1, "timeout_ms": 60_000} for user in some]
        replies = await asyncio.gather(*map(client.ask, listings))
        check(all(reply.memories for reply in replies), "a user has no memory")


def _embedded_row(settings: Settings, step: Step, users: list[str]) -> list[Cell]:
    async def measure() -> list[Cell]:
        async with Embedded(settings) as client:
            times = await _times(client, settings, step)
            await _visit(client, users)
            return [step.label, *times, psutil.Process().memory_info().rss / _MB]

    return asyncio.run(measure())


def _embedded(folder: Path, sentences: Sentences, steps: list[Step]) -> list[list[Cell]]:
    settings, rows, users = Settings.load(data=folder, **NO_SCHEDULED_SWEEP), [], []
    for step in steps:
        with closing(Database(folder)) as database:
            store = SQLiteStore(database, Wiring(settings, AsyncExitStack(), wall_clock).filing)
            store.describe(Meta(embedder=MiniLM.name, multilingual=True))
            asyncio.run(sentences.fill(store, settings, step))
        users += step.users
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows.append(process.submit(_embedded_row, settings, step, users).result())
    return rows


def _ram(worker: Process) -> int:
    """Pages that its processes share count once."""
    itself, *children = (process.memory_full_info() for process in worker.family)
    return int(itself.rss + sum(child.uss for child in children))


def _footprint(weaviate: WeaviateServer) -> tuple[int, int]:
    disk = 0
    for path in weaviate.data_dir.rglob("*"):
        with suppress(FileNotFoundError):  # compaction removes files meanwhile
            disk += path.stat().st_size
    assert weaviate.process
    return psutil.Process(weaviate.process.pid).memory_info().rss, disk


def _cache_bytes(port: int) -> float:
    families = text_string_to_metric_families(
        httpx.get(f"http://{HOST}:{port}/metrics", trust_env=False).text
    )
    return next(family.samples[0].value for family in families if family.name == "ebbing_cache_bytes")


async def _fill_cluster(settings: Settings, sentences: Sentences, step: Step) -> None:
    async with opened(settings) as store, AsyncExitStack() as stack:
        parts = store.parts(settings, Wiring(settings, stack, wall_clock))
        owners = Owners(
            replace(parts, reembed=lambda _: asyncio.sleep(0)), 2**26
        )  # the layout stays as it is
        stack.push_async_callback(owners.tasks.stop)
        owners.assign(range(store.log.partitions))
        await owners.taken()
        await sentences.fill(owners, settings, step)


async def _cluster(
    deployment: Deployment, weaviate: WeaviateServer, sentences: Sentences, steps: list[Step]
) -> list[Table]:
    settings, port, users = deployment.settings, free_ports()[0], []
    worker = deployment.worker(metrics_port=port)
    rows: list[list[Cell]] = []
    async with deployment.client() as client:
        topics = await topic_bytes(client, settings)
        before = _footprint(weaviate)
        for step in steps:
            await asyncio.to_thread(worker.stop)
            await _fill_cluster(settings, sentences, step)
            await asyncio.to_thread(worker.start)
            times = await _times(client, settings, step)
            users += step.users
            await _visit(client, users)
            rows.append([step.label, *times, _ram(worker) / _MB, _cache_bytes(port) / _MB])
    stored = sum(len(step.users) * step.memories + _DUE for step in steps)
    sizes: list[list[Cell]] = [
        [name, start / _MB, end / _MB, (end - start) / stored / 1024]
        for name, start, end in zip(("RSS", "disk"), before, _footprint(weaviate), strict=True)
    ]
    return [
        Table(
            "Growth, on Kafka and Weaviate",
            [*_HEADINGS, "worker's RAM, MB", "of it cache, MB"],
            rows,
            f"As above, with one worker that runs every role, started anew for each step. Its RAM is its RSS and the"
            " private pages of its recall process. Target: under 500 MB"
            f" plus the cache, which is limited to {settings.cache_mb:g} MB.",
        ),
        Table(
            "Weaviate's size",
            ["measure", "before, MB", "after, MB", "KB a memory"],
            sizes,
            f"Before and after {stored:,} memories of one sentence and 384 dimensions were written and read."
            " RSS includes mapped files and garbage not yet collected, and"
            " disk is before compaction has settled. Turn outcomes, a row each for 30 days, come on top.",
        ),
        topics,
    ]


def run(options: Options) -> list[Table]:
    steps = _steps(100 if options.quick else 1_000)
    sentences = Sentences.embedded(steps[1].memories + _DUE)
    note = (
        "The store keeps what earlier steps put in it. In the last two each user has 3 memories, and those due"
        f" belong to {_DUE} users. It is filled in bulk, with real vectors shared between users."
        f" Medians of {_CALLS} `remember` calls and recalls, with no"
        " LLM; the sweep, and a single user's cold recall, ran once. RSS is taken after every user has been read."
        " Each step has a new process, which also holds the benchmark's imports."
    )
    rows = _embedded(options.scratch(), sentences, steps)
    embedded = Table("Growth, embedded", [*_HEADINGS, "RSS, MB"], rows, note)
    if reason := why_no_launcher():
        return [embedded, Table("Growth, on Kafka and Weaviate", _HEADINGS, [], f"Not measured: {reason}.")]
    with WeaviateServer(options.scratch()) as weaviate:
        own = {
            "EBBING_WEAVIATE": weaviate.url,
            "EBBING_WEAVIATE_GRPC_PORT": str(weaviate.grpc_port),
            "EBBING_WEAVIATE_API_KEY": weaviate.api_key,
        }
        with Deployment(options.scratch(), options.cluster_env | own, **NO_SCHEDULED_SWEEP) as deployment:
            return [embedded, *asyncio.run(_cluster(deployment, weaviate, sentences, steps))]
