"""Ingest with one worker and with three, and recovery after kill -9, on Kafka and Weaviate.

The LLM is scripted and takes 500 ms. Each worker runs every role and may have only a few calls in flight, so that
the calls are the limit and the machine's cores are not. Every turn has a user of its own, so no call is shared.
Turns are keyed by user, over the default number of partitions, and count once their outcome is on `changes`.
"""

import asyncio
import time
from collections.abc import Sequence
from itertools import count

from ebbing import Client, Settings
from ebbing.runtime.cluster.worker import ROLES
from ebbing.streams import group_sizes, partition_of
from harness.deployments import Deployment, Process
from harness.scripted_llm import ScriptedLLM
from harness.waiting import eventually

from .common import Cell, Options, Table, check, facts

_LATENCY = 0.5
_CALLS = 8
_PARTITIONS = Settings.model_fields["partitions"].default
_TIMEOUT_SECONDS = 180


class Load:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._users = (f"user-{number}" for number in count())

    def users(self, number: int) -> list[str]:
        return [next(self._users) for _ in range(number)]

    def on_every_partition(self) -> list[str]:
        return [
            next(user for user in self._users if partition_of(user, _PARTITIONS) == partition)
            for partition in range(_PARTITIONS)
        ]

    async def apply(self, users: Sequence[str], kill: Process | None = None) -> float:
        """Seconds until a turn of each user is applied: from sending them, or from a kill while they are in flight."""
        turns = [
            {"user_id": user, "role": "user", "content": fact}
            for user, fact in zip(users, facts(len(users)), strict=True)
        ]
        waiting, added = set(users), 0
        async with self._client.changes() as events, asyncio.timeout(_TIMEOUT_SECONDS):
            started = time.monotonic()
            await self._client.add(turns)
            if kill:
                await asyncio.sleep(_LATENCY / 2)
                started = time.monotonic()
                kill.kill()
            while waiting:
                change = await anext(events)
                check(change.verb != "failed", "a turn failed")
                added += change.verb == "added" and change.data.user_id in waiting
                if change.verb == "applied":
                    waiting.discard(change.data.user_id)
            seconds = time.monotonic() - started
        check(added >= len(users), f"{len(users)} turns left {added} memories")
        return seconds

    async def settle(self, workers: int) -> None:
        """Until every role has that many members, and every partition is being worked."""
        groups = [self._settings.topics[role] for role in ROLES]
        await eventually(
            lambda: group_sizes(self._settings.connection, groups),
            lambda sizes: set(sizes.values()) == {workers},
            _TIMEOUT_SECONDS,
        )
        await self.apply(self.on_every_partition())


async def _measure(deployment: Deployment, llm: ScriptedLLM, turns: int) -> tuple[list[list[Cell]], ...]:
    workers = [deployment.worker()]
    ingest: list[list[Cell]] = []
    recovery: list[list[Cell]] = []
    async with deployment.client() as client:
        load, rates = Load(client, deployment.settings), []
        for size in (1, 3):
            starting = [
                asyncio.to_thread(deployment.process("worker").start) for _ in range(len(workers), size)
            ]
            workers += await asyncio.gather(*starting)
            await load.settle(size)
            llm.calls = llm.peak_in_flight = 0
            sent = size * turns
            rates.append(sent / await load.apply(load.users(sent)))
            check(llm.calls >= sent and llm.peak_in_flight <= size * _CALLS, "the calls were not as stated")
            ceiling = size * _CALLS / _LATENCY
            ingest.append([size, sent, llm.peak_in_flight, rates[-1], ceiling, rates[-1] / rates[0]])
        while len(workers) > 1:
            recovery.append([len(workers), await load.apply(load.on_every_partition(), kill=workers.pop())])
            await load.settle(len(workers))
    return ingest, recovery


def run(options: Options) -> list[Table]:
    with (
        ScriptedLLM(latency=_LATENCY, record=False) as llm,
        Deployment(
            options.scratch(), options.cluster_env | llm.env, partitions=_PARTITIONS, llm_concurrency=_CALLS
        ) as deployment,
    ):
        ingest, recovery = asyncio.run(_measure(deployment, llm, 48 if options.quick else 320))
    return [
        Table(
            "Scale-out",
            ["workers", "turns", "most calls in flight", "turns/s", "the calls allow", "× one worker"],
            ingest,
            f"A scripted LLM of {_LATENCY * 1000:.0f} ms, {_CALLS} calls in flight per worker, {_PARTITIONS}"
            " partitions, and one keyed turn per user, all sent at once. Timed until the last is applied, so the"
            " worker to which most users hash sets the figure. Target: 2.5× with three workers.",
        ),
        Table(
            "Recovery after kill -9",
            ["workers before", "seconds until applied"],
            recovery,
            "One worker, with all its roles, is killed while a turn is in flight on every partition, and is not"
            " restarted. Timed from the kill until the others have applied all those turns. Target: under 20 s.",
        ),
    ]
