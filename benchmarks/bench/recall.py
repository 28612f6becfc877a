"""Hot recall in-process, by the size of a user's memory, alone in the store and among other users.

Queries run back to back at default settings. None is asked twice, each is embedded inside the timing, and
reinforcement runs on the same event loop and is charged to the queries. The floor is one embedding and one
exact scan. mem0 gets the same facts and queries on both of its embedded stores.
"""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ebbing.models import MiniLM, Vectors
from harness.waiting import eventually

from . import peer
from .common import Cell, Options, Table, check, facts, percentile, queries
from .driving import TOP_N, WARM_UP, fill, recalling, running, spread, timed

Users = dict[str, list[str]]
_PEER_SECONDS = 1.5


def run(options: Options) -> list[Table]:
    sizes, count, others = ((100, 300), 60, 10) if options.quick else ((100, 1_000, 5_000), 400, 100)
    users = {f"user-{size}": facts(size) for size in sizes}
    asked = queries(len(sizes) * (WARM_UP + count))
    questions = {user: asked[i :: len(sizes)] for i, user in enumerate(users)}
    crowd = {f"other-{i}": facts(20, seed=100 + i) for i in range(others)}
    contents = [*({user: texts} for user, texts in users.items()), crowd | users]

    floor = asyncio.run(_floor(users, questions))
    *alone, crowded = (asyncio.run(_ebbing(options, content, questions)) for content in contents)
    peers = _mem0(options, contents, questions) if options.peer else {}
    return [
        _table(
            "Hot recall in-process",
            {user: times for timings in alone for user, times in timings.items()},
            {
                name: {user: t for timings in p[:-1] for user, t in timings.items()}
                for name, p in peers.items()
            },
            floor,
            f"Milliseconds, embedding included, over {count} unseen queries back to back, with reinforcement on."
            f" The floor is one embedding and one exact scan. {peer.METHOD} Qdrant, in local mode, is its"
            f" default store. It stops after {_PEER_SECONDS} s of queries, so a slow p99 rests on fewer.",
        ),
        _table(
            "Hot recall among other users",
            crowded,
            {name: timings[-1] for name, timings in peers.items()},
            floor,
            f"The same, with these users and {others} others of 20 memories in one store, all in Ebbing's"
            f" cache. Of the {TOP_N} results asked for, mem0 on FAISS can return fewer: it searches everyone's"
            " memories, then filters by user.",
        ),
    ]


async def _floor(users: Users, questions: Users) -> dict[str, list[float]]:
    """A scan takes as long whatever the vectors hold, so they are random."""
    model, chance = MiniLM(), np.random.default_rng(0)

    async def scan(vectors: Vectors, question: str) -> int:
        return len(np.argpartition(np.vecdot(vectors, model.query_now(question)), -TOP_N)[-TOP_N:])

    width = model.embed_now(["warm up"]).shape[1]
    return {
        user: await timed(partial(scan, chance.random((len(texts), width), np.float32)), questions[user])
        for user, texts in users.items()
    }


async def _ebbing(options: Options, users: Users, questions: Users) -> dict[str, list[float]]:
    timings = {}
    async with running(options, "embedded") as client:
        await fill(client, users)
        for user in users:
            await client.context(user, "Is anything warm yet?", reinforce=False)
        for user in (user for user in users if user in questions):
            timings[user] = await timed(recalling(client, user), questions[user])
            await eventually(partial(client.memories, user), lambda found: any(m.hit_count for m in found))
    return timings


def _mem0(options: Options, contents: list[Users], questions: Users) -> dict[str, list[dict[str, Any]]]:
    """By store, the timings for each of `contents`."""
    asked = {user: texts[WARM_UP:] for user, texts in questions.items()}
    work = {"contents": contents, "questions": asked, "top_n": TOP_N, "seconds": _PEER_SECONDS}
    timings = peer.mem0(options, "search", stores=list(peer.STORES), **work)
    alone = [each for stores in timings.values() for users in stores[:-1] for each in users.values()]
    check(all(each["results"] > TOP_N / 2 for each in alone), "mem0 found too little")
    return {name: timings[store] for store, name in peer.STORES.items()}


def _table(
    title: str,
    ebbing: Mapping[str, Sequence[float]],
    peers: Mapping[str, Mapping[str, Any]],
    floor: Mapping[str, Sequence[float]],
    note: str,
) -> Table:
    rows: list[list[Cell]] = []
    for user, times in ebbing.items():
        size = int(user.removeprefix("user-"))
        rows += [[size, "floor", *spread(floor[user]), None, None], [size, "Ebbing", *spread(times), 1, None]]
        for name, timings in peers.items():
            if theirs := timings.get(user):
                ratio = percentile(theirs["ms"], 50) / percentile(times, 50)
                rows.append([size, f"mem0, {name}", *spread(theirs["ms"]), ratio, theirs["results"]])
    return Table(title, ["memories", "system", "p50", "p99", "p50 ÷ Ebbing's", "mem0's results"], rows, note)
