"""The two runtimes as things to break, and how to collect the evidence from each."""

import asyncio
import random
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from datetime import timedelta
from itertools import cycle
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from ebbing import Client, connect, load_profile
from ebbing.runtime.cluster.claims import ROLES
from ebbing.schemas import Change, Hit, Memory, Repair, Turn, Unavailable, encode
from ebbing.stores import Database, Filing, Found, SQLiteStore, View
from ebbing.streams import KafkaOutbox, Outgoing, Reader, Sender, changes_in, committed_offsets
from harness import Cluster, KafkaServer, Relay, WeaviateServer
from harness.deployments import Deployment, Process
from harness.stores import opened

_SESSION_TIMEOUT_SECONDS = 10
_MENDING_SECONDS = 120


async def read_store(view: View, users: list[str]) -> tuple[dict[str, Memory], int]:
    """All memories, and how many users' rows stay behind the log."""
    stored, behind, deadline = {}, 0, monotonic() + _MENDING_SECONDS
    for user in users:
        while True:
            with suppress(Unavailable):
                stored |= Found.of((await view.memories(user))[0]).memories
                break
            if monotonic() > deadline:
                behind += 1
                break
            await asyncio.sleep(0.1)
    return stored, behind


class EmbeddedTarget:
    late_writes = 0

    def __init__(self, stack: ExitStack, folder: Path, **settings: Any) -> None:
        self._deployment = stack.enter_context(Deployment(folder, **settings))
        self._server = self._deployment.server()
        self.faults: dict[str, Callable[[], None]] = {"kill -9": self._kill, "SIGTERM": self._restart}

    def _kill(self) -> None:
        self._server.kill()
        self._server.start()

    def _restart(self) -> None:
        self._server.stop()
        self._server.start()

    def revive(self) -> int:
        return 0

    def client(self) -> Client:
        return connect(url=self._server.url)

    @asynccontextmanager
    async def redelivery(self, client: Client) -> AsyncIterator[Any]:
        yield client.publish

    async def drained(self) -> bool:
        return True

    async def hits_sent(self) -> None:
        return None

    async def final_state(self, users: list[str]) -> tuple[list[Change], dict[str, Memory], int]:
        await asyncio.to_thread(self._server.stop)
        with closing(Database(self._deployment.settings.data)) as database:
            rows = database.query("SELECT body FROM changes ORDER BY offset")
            changes = [Change.model_validate_json(body) for (body,) in rows]
            return changes, *await read_store(
                SQLiteStore(database, Filing(load_profile(), timedelta(days=30))), users
            )


class ClusterTarget:
    def __init__(
        self, stack: ExitStack, folder: Path, seed: int, workers: int, stock_commits: bool, **settings: Any
    ) -> None:
        self._random = random.Random(seed)
        self._kafka = stack.enter_context(KafkaServer(folder / "kafka"))
        self._weaviate = stack.enter_context(WeaviateServer(folder / "weaviate"))
        env = Cluster(self._kafka, self._weaviate).env
        self._deployment = stack.enter_context(Deployment(folder, env, partitions=6, **settings))
        self._settings = self._deployment.settings
        self._stack, self._backup = stack, self._weaviate.backup()
        self._workers = [self._deployment.process("worker") for _ in range(workers)]
        self._relays: dict[Process, Relay] = {}
        self.late_writes = 0
        for worker in self._workers:
            self._reroute(worker)
            if stock_commits:
                worker.program = [sys.executable, "-P", Path(__file__).with_name("stock_worker.py")]
            worker.start()
        self._roles = cycle(ROLES)
        self.faults: dict[str, Callable[[], None]] = {
            "worker killed": lambda: self._bounce(self._random.choice(self._workers), kill=True),
            "worker frozen": self._freeze,
            "Weaviate killed": lambda: self._bounce(self._weaviate, kill=True),
            "broker killed": lambda: self._bounce(self._kafka, kill=True),
            "worker killed with a write held up, which arrived later": self._write_late,
            "Weaviate restored from an older copy": self._restore,
            "worker left and rejoined": lambda: self._bounce(self._random.choice(self._workers), kill=False),
            "one role joined and was killed": self._visit,
            "broker restarted": lambda: self._bounce(self._kafka, kill=False),
        }

    def _bounce(self, server: Any, kill: bool) -> None:
        server.kill() if kill else server.stop()
        sleep(self._random.uniform(0, 2))
        server.start()

    def _reroute(self, worker: Process) -> None:
        self._relays[worker] = self._stack.enter_context(Relay(self._weaviate.grpc_port))
        worker.env["EBBING_WEAVIATE_GRPC_PORT"] = str(self._relays[worker].port)

    def _write_late(self) -> None:
        worker = self._random.choice(self._workers)
        relay = self._relays[worker]
        relay.hold(from_bytes=b"decay_lambda")
        deadline = monotonic() + 4
        while not relay.held and monotonic() < deadline:
            sleep(0.05)
        sleep(0.2)
        worker.kill()
        self.late_writes += bool(relay.held)
        self._reroute(worker)
        worker.start()
        sleep(3)
        relay.release()

    def _restore(self) -> None:
        """The first copy is an empty one."""
        self._weaviate.restore(self._backup)
        sleep(self._random.uniform(2, 6))
        self._backup = self._weaviate.backup()

    def _freeze(self) -> None:
        with self._random.choice(self._workers).frozen():
            sleep(_SESSION_TIMEOUT_SECONDS + 7)

    def _visit(self) -> None:
        visitor = self._deployment.worker(next(self._roles))
        sleep(self._random.uniform(1, 3))
        visitor.kill()

    def revive(self) -> int:
        """Start again, as a supervisor would, the workers that have exited by themselves."""
        dead = [worker for worker in self._workers if worker.process and worker.process.poll() is not None]
        for worker in dead:
            self._bounce(worker, kill=True)
        return len(dead)

    def client(self) -> Client:
        return self._deployment.client()

    @asynccontextmanager
    async def redelivery(self, client: Client) -> AsyncIterator[Any]:
        """To any partition, so that two workers may hold the same turn at once."""
        topic = self._settings.topics["turns"]

        async def send(turns: list[Turn]) -> None:
            await sender.send(Outgoing(topic, str(self._random.random()), encode(turn)) for turn in turns)

        async with Sender(self._settings.connection) as sender:
            yield send

    async def drained(self) -> bool:
        """Every group has committed all that there is. Upstream first, since it feeds the rest."""
        topics, connection = self._settings.topics, self._settings.connection
        sources = {
            "extract": ["turns"],
            "reinforce": ["hits"],
            "consolidate": ["commands", "commands.urgent"],
        }
        async with Reader(connection) as reader:
            for role, names in sources.items():
                done = await committed_offsets(connection, topics[role])
                ends = await reader.end_offsets(*(topics[name] for name in names))
                if any(done.get(log, 0) < end for log, end in ends.items()):
                    return False
        return True

    async def hits_sent(self) -> dict[str, int]:
        ids = defaultdict(set)
        async with Reader(self._settings.connection) as reader:
            await reader.seek(self._settings.topics["hits"])
            async for record in reader.to_end():
                hit = Hit.model_validate_json(record.value)
                ids[hit.user_id].add(hit.request_id)
        return {user: len(requests) for user, requests in ids.items()}

    async def final_state(self, users: list[str]) -> tuple[list[Change], dict[str, Memory], int]:
        async with Reader(self._settings.connection) as reader:
            await reader.seek(self._settings.topics["changes"])
            changes = [change async for change in changes_in(reader.to_end())]
        connection, topics = self._settings.connection, self._settings.topics
        async with opened(self._settings) as store, Sender(connection) as sender:
            outbox = KafkaOutbox(connection, topics, sender)
            store.projection.ask_repair = lambda user_id: outbox.command([Repair(user_id=user_id)])
            return changes, *await read_store(store.projection, users)
