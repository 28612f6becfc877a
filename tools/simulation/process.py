"""A worker: the real consolidate agent, owners and recall cache, behind one link."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np

from ebbing import load_profile
from ebbing.agents import Consolidate, Tasks, WorkingSets, WriteRules
from ebbing.models import Embedder, Extractor
from ebbing.schemas import Change, Repair
from ebbing.stores import Filing, Ledgers, Projection
from ebbing.streams import Owners, Parts, partition_of

from .kafka import PARTITIONS, TOPICS, Broker, Log
from .network import Link
from .weaviate import Server, Weaviate

PROFILE = load_profile().model_copy(update={"hit_window_seconds": 1})
REWRITE_AFTER_SECONDS = 12
_START = datetime(2026, 3, 2, tzinfo=UTC)


def clock() -> datetime:
    return _START + timedelta(seconds=asyncio.get_running_loop().time())


class _Embedder(Embedder):
    name = "random"

    async def embed(self, texts: Sequence[str]) -> Any:
        vectors = np.array(
            [np.random.default_rng(crc32(t.encode())).normal(size=64) for t in texts], np.float32
        )
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True) if texts else vectors


class _Extractor(Extractor):
    name = "none"

    async def extract(self, *_: Any) -> Any:
        raise NotImplementedError("the simulation begins at the commands")


class Process:
    def __init__(self, broker: Broker, server: Server, link: Link, outbox: Any, cache_bytes: int) -> None:
        self.link, self.tasks, self._broker = link, Tasks(), broker
        self._ledgers = Ledgers(PARTITIONS, partial(partition_of, partitions=PARTITIONS), new=True)
        projection = Projection(Weaviate(server, link), self._ledgers, self._catch_up)
        projection.ask_repair = lambda user_id: outbox.command([Repair(user_id=user_id)])
        filing, after = Filing(PROFILE, timedelta(days=30)), timedelta(seconds=REWRITE_AFTER_SECONDS)
        self.owners = Owners(
            Parts(Log(broker, link), projection, filing, _Embedder(), clock, "/s", after), cache_bytes
        )
        rules = WriteRules(PROFILE, "rules", "/s", timedelta(0))
        self.agent = Consolidate(_Extractor(), _Embedder(), self.owners, outbox, rules, clock)
        self.cache = WorkingSets(projection, PROFILE, cache_bytes)
        for partition in range(PARTITIONS):
            log = broker.logs[TOPICS["changes"], partition]
            stable = next((record.offset for record in log if record.state == "open"), len(log))
            self.tasks.start(self._follow("changes", partition, stable))
            for record in broker.logs[TOPICS["ledgers"], partition]:
                if record.state == "committed":
                    self._ledgers.apply(partition, record.offset, record.key.decode(), record.value)
            self.tasks.start(self._follow("ledgers", partition, self._ledgers.latest.get(partition, 0)))

    async def _follow(self, topic: str, partition: int, start: int) -> None:
        async for record in self._broker.read(TOPICS[topic], partition, start, None):
            await self.link.pause()
            if topic == "ledgers":
                self._ledgers.apply(partition, record.offset, record.key.decode(), record.value)
            elif record.value:
                self.cache.observe(Change.model_validate_json(record.value))

    async def _catch_up(self, partition: int) -> None:
        await self.link.pause()
        end = len(self._broker.logs[TOPICS["ledgers"], partition])
        async for record in self._broker.read(
            TOPICS["ledgers"], partition, self._ledgers.latest.get(partition, 0), end
        ):
            self._ledgers.apply(partition, record.offset, record.key.decode(), record.value)

    @property
    def fault(self) -> BaseException | None:
        return self.tasks.fault or self.owners.tasks.fault or self.cache.loads.fault

    async def kill(self) -> None:
        await asyncio.gather(self.tasks.stop(), self.owners.tasks.stop(), self.cache.loads.stop())
