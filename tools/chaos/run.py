"""Runs the workload and the faults side by side, then gathers the evidence."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ebbing import Client
from ebbing.schemas import After, DeadlineExceeded, TurnFailed, encode
from harness.scripted_llm import ScriptedLLM

from .checker import Evidence, check
from .targets import ClusterTarget, EmbeddedTarget
from .workload import Workload, insisting

Target = ClusterTarget | EmbeddedTarget
_LONG_WINDOW = "hit_window_seconds = 2592000\n"


@dataclass(frozen=True)
class Plan:
    turns: int = 20_000
    users: int = 200
    workers: int = 3
    faults: int = 50
    seed: int = 1
    embedded: bool = False
    stock_commits: bool = False
    patience: float = 600
    """How long to wait for the last turn after the last fault."""


@dataclass
class Report:
    faults: Counter[str] = field(default_factory=Counter)
    llm_faults: Counter[str] = field(default_factory=Counter)
    seen: dict[str, int] = field(default_factory=dict)
    broken: dict[str, int] = field(default_factory=dict)


class _Schedule:
    """Rounds of every kind of fault, each round in a new order."""

    def __init__(self, plan: Plan, target: Target, llm: ScriptedLLM, say: Callable[[str], None]) -> None:
        self._target, self._llm, self._say, self._random = target, llm, say, random.Random(plan.seed)
        self._faults = target.faults | {"LLM down": self._llm_outage}
        kinds = list(self._faults)
        rounds = [self._random.sample(kinds, len(kinds)) if n else kinds for n in range(plan.faults)]
        self._order = [kind for shuffled in rounds for kind in shuffled][: plan.faults]
        self.done: Counter[str] = Counter()
        self.exits = 0
        self._begun, self._begun_at = 0, time.monotonic()

    def _llm_outage(self) -> None:
        self._llm.down = True
        time.sleep(3)
        self._llm.down = False

    def share(self) -> float:
        """Each fault's turns start just before it strikes, and go on through it."""
        within = min((time.monotonic() - self._begun_at) / 5, 1)
        return (
            1
            if self.done.total() >= len(self._order)
            else max(self._begun - 1 + within, 0) / len(self._order)
        )

    def run(self) -> None:
        for kind in self._order:
            self._begun, self._begun_at = self._begun + 1, time.monotonic()
            time.sleep(self._random.uniform(1.5, 3))
            self._say(f"{self._begun}/{len(self._order)} {kind}")
            self._faults[kind]()
            self.done[kind] += 1
            self.exits += self._target.revive()


async def _quiesce(plan: Plan, target: Target, client: Client, workload: Workload) -> None:
    """Lost turns never end, so running out of patience is left for the checker to explain."""
    turns = [
        (turn.user_id, After(turn_id=str(turn.turn_id), session_id=turn.session_id))
        for number, turn in enumerate(workload.turns)
        if number >= workload.returned_after.get(turn.user_id, 0)
    ]
    with suppress(TimeoutError):
        async with asyncio.timeout(plan.patience):
            with suppress(TurnFailed, DeadlineExceeded):
                await client.wait(turns)
            while not await target.drained():  # noqa: ASYNC110
                await asyncio.sleep(1)
    await asyncio.sleep(1.5)


async def _evidence(target: Target, client: Client, workload: Workload) -> Evidence:
    served = {m.id: m for user in workload.users for m in await insisting(lambda u=user: client.export(u))}
    hits = {
        user: sum(hit.count for hit in await client.hits(user) if hit.memory_id == anchor)
        for user, anchor in workload.anchors.items()
    }
    letters, sent = await client.dead_letters(), await target.hits_sent()
    changes, stored, behind = await target.final_state(workload.users)
    return Evidence(changes, letters, stored, served, behind, hits, sent)


async def _drive(plan: Plan, target: Target, schedule: _Schedule) -> tuple[Workload, Evidence]:
    workload = Workload(plan.users, plan.turns, plan.seed)
    async with target.client() as client, target.redelivery(client) as redeliver:
        await workload.prepare(client)
        await asyncio.gather(
            asyncio.to_thread(schedule.run),
            workload.produce(client, redeliver, schedule.share),
            workload.query(client),
            workload.erase(client),
        )
        await _quiesce(plan, target, client, workload)
        return workload, await _evidence(target, client, workload)


def run_chaos(plan: Plan, folder: Path, say: Callable[[str], None] = print) -> Report:
    (folder / "profile.toml").write_text(_LONG_WINDOW)
    started = time.monotonic()
    with ExitStack() as stack:
        llm = ScriptedLLM(latency=0.2, reword=True, fault_rate=0.06, seed=plan.seed, straggle=4, record=False)
        settings = {
            **stack.enter_context(llm).env,
            "llm_timeout_seconds": 6,
            "profile": folder / "profile.toml",
        }
        target: Target
        if plan.embedded:
            target = EmbeddedTarget(stack, folder, **settings)
        else:
            target = ClusterTarget(stack, folder, plan.seed, plan.workers, plan.stock_commits, **settings)
        schedule = _Schedule(plan, target, llm, say)
        workload, evidence = asyncio.run(_drive(plan, target, schedule))
    (folder / "changes.jsonl").write_bytes(b"\n".join(map(encode, evidence.changes)))
    seen = {
        "turns accepted": workload.accepted,
        "turns delivered twice": workload.duplicates,
        "users erased in mid-stream": len(workload.erased_after),
        "dead letters": len({letter.origin for letter in evidence.dead_letters}),
        "memories": len(evidence.stored),
        "change events": len(evidence.changes),
        "events published again": len(evidence.changes) - len({change.id for change in evidence.changes}),
        "writes of memories that arrived late": target.late_writes,
        "hits counted": sum(evidence.hits.values()),
        "hits sent": sum((evidence.hits_sent or evidence.hits).values()),
        "workers that exited by themselves": schedule.exits,
        "seconds": round(time.monotonic() - started),
    }
    return Report(schedule.done, llm.injected, seen, check(workload, evidence))
