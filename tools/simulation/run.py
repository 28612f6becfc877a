"""One seeded schedule of commands and faults, checked against a model: the set of facts that each user has."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

from chaos.checker import fold
from ebbing.agents import Tasks
from ebbing.schemas import (
    AcceptedTurn,
    Change,
    Command,
    Erase,
    Finding,
    Forget,
    Learn,
    Origin,
    Perform,
    Reinforce,
    Turn,
    Unavailable,
)
from ebbing.streams import partition_of

from .kafka import PARTITIONS, TOPICS, Broker
from .network import Link, VirtualLoop
from .process import REWRITE_AFTER_SECONDS, Process, clock
from .weaviate import Server

ALL_FAULTS = ("kill", "stall", "move", "late", "lost", "replica", "restore", "wipe", "compact")
_USERS, _STEPS = ("ann", "bob", "dee"), 10
_PATIENCE_SECONDS = 600


class Broken(AssertionError):
    """A promise."""


def _require(holds: object, promise: str) -> None:
    if not holds:
        raise Broken(promise)


class World:
    def __init__(self, seed: int, faults: Collection[str]) -> None:
        self.rng, self.faults = random.Random(seed), faults
        self.broker, self.server, self.background = Broker(), Server(), Tasks()
        self.cache_bytes = self.rng.choice([4_000, 1_000_000])
        self.processes = [self.new_process() for _ in range(self.rng.choice([2, 3]))]
        self.owner: dict[int, Process] = {}
        self.moved, self.offsets = asyncio.Event(), count(1)
        self.model: dict[str, set[str]] = {user: set() for user in _USERS}
        self.removed: set[str] = set()
        self.resent: list[Origin] = []
        self.backups: list[Any] = []
        self.rebalance()

    def new_process(self) -> Process:
        return Process(self.broker, self.server, Link(self.rng), self, self.cache_bytes)

    def rebalance(self) -> None:
        """A stalled process is left out, and believes for a while that it still has its partitions."""
        running = [process for process in self.processes if process.link.running.is_set()]
        self.owner = {partition: self.rng.choice(running) for partition in range(PARTITIONS)}
        for process in running:
            process.owners.assign([partition for partition, owner in self.owner.items() if owner is process])
        self.moved.set()
        self.moved = asyncio.Event()

    # The world is also the agents' outbox.
    async def command(self, commands: Sequence[Command]) -> None:
        for command in commands:
            self.background.start(self.deliver(command))

    async def hit(self, _: Any) -> None:
        pass

    async def resend(self, origins: Sequence[Origin]) -> None:
        self.resent += origins

    async def dead_letter(self, letter: Any) -> None:
        raise Broken(f"a dead letter: {letter.cause}")

    async def deliver(self, command: Command) -> Any:
        """To each new owner until one answers. Those before it go on working, and a retry is worded anew."""
        while True:
            if isinstance(command, Learn):
                command = command.changed(
                    facts=tuple(f.changed(quote=str(self.rng.random())) for f in command.facts)
                )
            owner = self.owner[partition_of(command.user_id, PARTITIONS)]
            work, moved = (
                owner.tasks.start(owner.agent.handle([command])),
                asyncio.ensure_future(self.moved.wait()),
            )
            await asyncio.wait([work, moved], return_when=asyncio.FIRST_COMPLETED)
            if work.done() and not work.cancelled():
                moved.cancel()
                return work.result()[0]
            await moved

    def events(self, *states: str) -> list[Change]:
        logs = (self.broker.logs[TOPICS["changes"], partition] for partition in range(PARTITIONS))
        return [
            Change.model_validate_json(r.value) for log in logs for r in log if r.value and r.state in states
        ]

    def _seq(self, user: str) -> int:
        log = self.broker.logs[TOPICS["changes"], partition_of(user, PARTITIONS)]
        kept = (
            Change.model_validate_json(r.value) for r in reversed(log) if r.value and r.state == "committed"
        )
        return next((change.data.seq for change in kept if change.data.user_id == user), 0)

    async def read(self, user: str, process: Process) -> dict[str, str] | None:
        """Each fact's id, or None if the read failed, which is allowed. A wrong answer is not."""
        try:
            reading = process.tasks.start(self._ask(process, user))
            memories = await asyncio.wait_for(asyncio.shield(reading), 5)
        except (TimeoutError, asyncio.CancelledError):
            return None
        if memories is None:
            return None
        facts = [memory.fact for memory in memories]
        _require(self.removed.isdisjoint(facts), "an erased or forgotten fact came back")
        _require(len(facts) == len(set(facts)), "a fact was stored twice")
        _require(set(facts) == self.model[user], "a fact is missing")
        return {memory.fact: memory.id for memory in memories}

    async def _ask(self, process: Process, user: str) -> Any:
        try:
            held, _ = await process.cache.get(user, self._seq(user))
        except Unavailable:
            return None
        return [held.get(memory.id) for memory in held.memories]

    def learn(self, user: str, fact: str) -> Learn:
        origin = Origin(topic="turns", partition=0, offset=next(self.offsets))
        header = AcceptedTurn.of(Turn(user_id=user, role="user", content=fact), origin, clock()).header
        return Learn(turn=header, facts=(Finding(fact=fact),), source="test")

    def perform(self, request: Any) -> Perform:
        origin = Origin(topic="requests", partition=0, offset=next(self.offsets))
        offsets = dict.fromkeys(["turns:0", "requests:0"], origin.offset + 1)
        return Perform(request=request, origin=origin, at=clock(), offsets=offsets)

    async def live(self, user: str) -> None:
        """One command at a time, so that the model is exact in between. Old ones are delivered again."""
        rng, sent, ids = self.rng, list[Command](), dict[str, str]()
        for _ in range(_STEPS):
            await asyncio.sleep(rng.expovariate(0.7))
            facts, draw = self.model[user], rng.random()
            known, gone = sorted(facts & ids.keys()), set[str]()
            if draw < 0.12:
                command, gone = self.perform(Erase(user_id=user)), set(facts)
            elif draw < 0.27 and known:
                command = self.perform(Forget(user_id=user, memory_id=ids[fact := rng.choice(known)]))
                gone = {fact}
            elif draw < 0.42 and known:
                command = Reinforce(user_id=user, memory_ids=(ids[rng.choice(known)],), at=clock())
            else:
                fact = (
                    rng.choice(sorted(facts)) if draw < 0.55 and facts else f"Has item {next(self.offsets)}."
                )
                command = self.learn(user, fact)
                facts.add(fact)
            reply = await self.deliver(command)
            _require(not (reply and reply.error), "a request failed")
            facts -= gone
            self.removed |= gone
            sent.append(command)
            if rng.random() < 0.3:
                self.background.start(self.deliver(rng.choice(sent)))
            ids |= await self.read(user, rng.choice(self.processes)) or {}

    async def break_things(self) -> None:
        while True:
            await asyncio.sleep(self.rng.expovariate(0.6))
            await self._strike(self.rng.choice(sorted(self.faults)), self.rng.choice(self.processes))

    async def _strike(self, fault: str, process: Process) -> None:
        rng, server = self.rng, self.server
        match fault:
            case "kill":
                self.check_alive()
                self.processes[self.processes.index(process)] = self.new_process()
                self.rebalance()
                await process.kill()
            case "stall" if sum(each.link.running.is_set() for each in self.processes) > 1:
                process.link.running.clear()
                self.rebalance()
                self.background.start(self._wake(process, rng.uniform(1, 10)))
            case "move":
                self.rebalance()
            case "late":
                process.link.late_share = rng.choice([0, 0.1, 0.2])
            case "lost":
                process.link.lost_share = rng.choice([0, 0.03])
            case "replica":
                server.down, process.link.replica = rng.choice([None, None, 0, 1]), rng.randrange(2)
            case "restore":
                server.restore(self.backups.pop()) if self.backups else self.backups.append(server.backup())
            case "wipe" if rng.random() < 0.3:
                server.restore(Server().backup())
            case "compact":
                for topic in ("changes", "decisions", "ledgers"):
                    self.broker.compact(TOPICS[topic], rng.randrange(PARTITIONS))

    async def _wake(self, process: Process, seconds: float) -> None:
        await asyncio.sleep(seconds)
        process.link.running.set()
        await asyncio.sleep(self.rng.uniform(0, 1.5))
        self.rebalance()

    def check_alive(self) -> None:
        if fault := next(
            filter(None, [self.background.fault, *(each.fault for each in self.processes)]), None
        ):
            raise fault

    async def check_the_end(self) -> None:
        self.server.down = None
        for process in self.processes:
            process.link.late_share = process.link.lost_share = 0
        await asyncio.sleep(20 + 2 * REWRITE_AFTER_SECONDS)
        self.processes.append(newcomer := self.new_process())
        for user in _USERS:
            for process in self.processes:
                newcomer.link.replica = self.rng.randrange(2)
                _require(
                    await self.read(user, process) is not None, "a read still fails when all is well again"
                )
        text = self.server.text()
        _require(not any(fact in text for fact in self.removed), "removed text is still in the store")
        self._check_events()
        self.check_alive()

    def _check_events(self) -> None:
        """Aborted records count, since many consumers read them."""
        happened, meanings = self.events("committed", "compacted"), defaultdict(set)
        for change in happened + self.events("aborted", "open"):
            meanings[change.data.user_id, change.data.seq].add(change.model_dump_json())
        _require(all(len(each) == 1 for each in meanings.values()), "a seq has two meanings")
        for user in _USERS:
            seqs = [change.data.seq for change in happened if change.data.user_id == user]
            _require(
                seqs == list(range(1, sum(each == user for each, _ in meanings) + 1)),
                "events are out of order",
            )
        applied = [change.subject for change in happened if change.verb == "applied"]
        _require(len(applied) == len(set(applied)), "a turn was applied twice")
        facts = {memory.fact for memory in fold(happened).values()}
        _require(facts == set().union(*self.model.values()), "an auditor's copy differs")


async def _run(seed: int, faults: Collection[str]) -> list[Change]:
    world = World(seed, faults)
    breaking = world.background.start(world.break_things())
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await asyncio.gather(*map(world.live, _USERS))
    except TimeoutError:
        world.check_alive()
        raise Broken("a command was never answered") from None
    breaking.cancel()
    await world.check_the_end()
    return world.events("committed", "compacted")


def simulate(seed: int, faults: Collection[str] = ALL_FAULTS) -> list[Change]:
    """Returns the events, which the seed alone decides. Raises `Broken`."""
    random.seed(seed)  # for the jitter of retries
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(_run(seed, faults))
