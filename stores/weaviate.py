"""The cluster store: a Weaviate collection for each generation of each partition, filtered by hashes of the user."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
from cachetools import LRUCache
from weaviate.classes.config import ConsistencyLevel
from weaviate.classes.data import DataObject
from weaviate.classes.query import Filter, MetadataQuery

from ebbing.models import SharedCall, Vectors
from ebbing.schemas import Misconfigured, Unavailable, batches, chunks, digest

from .records import Family, Generation
from .rows import FAMILY, Row
from .weaviate_client import NoCollection, Refused, TooLarge, WeaviateClient, reaching_weaviate

_PAGE = 5_000
_MOST_RESULTS = 10_000
_BATCH = 500
_BATCH_BYTES = 8 * 2**20
_SHARED_READERS, _SHARED_ROWS = 16, 300
_SLICE_DEPTH = 3
_DESCRIPTION = "Ebbing rows, embedded with "
_PROPERTIES = [
    {
        "name": name,
        "dataType": [kind],
        "tokenization": "field",
        "indexFilterable": indexed,
        "indexSearchable": False,
    }
    for name, kind, indexed in [
        ("heading", "text", False),
        ("body", "text", False),
        ("labels", "text[]", True),
    ]
]
_INDEXES: list[dict[str, Any]] = [
    # A filtered search of under 40,000 objects is an exact scan, so the graph may be this cheap.
    {
        "vectorIndexType": "hnsw",
        "vectorIndexConfig": {"efConstruction": 8, "maxConnections": 4, "vectorCacheMaxObjects": 20_000},
    },
    {"vectorIndexType": "hfresh"},  # some plans of Weaviate Cloud allow no other
]


def _any_of(labels: Collection[str]) -> Any:
    """Labels are hashes that include the user: Weaviate would trim or split a plain id."""
    return Filter.by_property("labels").contains_any(list(labels))


def _object(row: Row) -> Any:
    heading = json.dumps([row.user_id, row.key, row.kind, row.version, row.due, row.tags, row.gone])
    labels = [digest(row.user_id, "family", FAMILY[row.kind]), digest(row.user_id, "key", row.key)]
    # A filter cannot be paged, so a long answer is cut into slices by the digits of its ids.
    slices = [f"{depth}x{row.id >> 4 * depth & 15}" for depth in range(_SLICE_DEPTH)]
    vector = None if row.vector is None else {"default": row.vector.tolist()}
    properties: dict[str, Any] = {"heading": heading, "body": row.body, "labels": labels + slices}
    return DataObject(properties, UUID(int=row.id), vector=vector)


def _row(item: Any) -> Row:
    user_id, key, kind, version, due, tags, gone = json.loads(item.properties["heading"])
    vector, body = item.vector.get("default"), item.properties.get("body") or ""
    vector = np.array(vector, np.float32) if vector else None
    return Row(user_id, key, kind, body, version, due, tuple(tags), vector, gone, item.uuid.int)


class WeaviateStore:
    """The `Collections` of one deployment, whose names all begin with `name`."""

    def __init__(self, client: WeaviateClient, name: str, replication: int | None = None) -> None:
        self.client, self.name, self._replication = client, name, replication
        self._schema: SharedCall[None, Any] = SharedCall(lambda _: client.rest("GET", "/schema"), 1_000)
        self._handles: LRUCache[tuple[Generation, bool], Any] = LRUCache(1_000)
        self._reads: LRUCache[tuple[Generation, bool], SharedCall[Sequence[str], list[Row]]] = LRUCache(1_000)

    def name_of(self, generation: Generation) -> str:
        return f"{self.name}_p{generation.partition}_g{generation.number}"

    def _rows(self, generation: Generation, *, writing: bool = False) -> Any:
        """One replica is enough to read from, since the log checks what it says."""
        if (generation, writing) not in self._handles:
            level = ConsistencyLevel.QUORUM if writing else ConsistencyLevel.ONE
            collection = self.client.collection(self.name_of(generation))
            self._handles[generation, writing] = collection.with_consistency_level(level)
        return self._handles[generation, writing]

    async def generations(self, partition: int | None = None) -> list[Generation]:
        found = []
        for each in (await self._schema(None)).get("classes") or ():
            if match := re.fullmatch(rf"{self.name}_p(\d+)_g(\d+)", each["class"]):
                embedder = each.get("description", "").partition(_DESCRIPTION)[2]
                found.append(Generation(partition=int(match[1]), number=int(match[2]), embedder=embedder))
        return sorted(
            (g for g in found if partition in (None, g.partition)), key=lambda g: (g.partition, g.number)
        )

    async def create(self, generation: Generation) -> None:
        replicas: dict[str, Any] = {"asyncEnabled": True, "deletionStrategy": "TimeBasedResolution"}
        schema = {
            "class": self.name_of(generation),
            "description": _DESCRIPTION + generation.embedder,
            "properties": _PROPERTIES,
            "shardingConfig": {"desiredCount": 1},
            "replicationConfig": replicas | ({"factor": self._replication} if self._replication else {}),
        }
        refusals = []
        for index in _INDEXES:
            vectors = {"vectorConfig": {"default": {"vectorizer": {"none": {}}, **index}}}
            try:
                await self.client.rest("POST", "/schema", json=schema | vectors)
            except Refused as refusal:
                refusals.append(refusal)
            if not refusals or generation in await self.generations(generation.partition):
                return
        raise refusals[0]

    async def drop(self, generation: Generation) -> None:
        """The only certain way to take old text off Weaviate's disk."""
        await self.client.rest("DELETE", f"/schema/{self.name_of(generation)}")

    async def check_replication(self) -> None:
        if (self._replication or 1) > 1:
            nodes = len((await self.client.rest("GET", "/nodes"))["nodes"])
            if nodes < (self._replication or 1):
                raise Misconfigured(
                    f"EBBING_WEAVIATE_REPLICATION is {self._replication}, but Weaviate has {nodes} node(s)"
                )

    async def read_only_shards(self, generation: Generation) -> list[str]:
        shards = await self.client.find(f"/schema/{self.name_of(generation)}/shards")
        return [shard["name"] for shard in shards or () if shard["status"] == "READONLY"]

    async def is_empty(self, generation: Generation) -> bool:
        async with reaching_weaviate():
            return not (
                await self._rows(generation).query.fetch_objects(limit=1, return_properties=[])
            ).objects

    async def put(self, generation: Generation, rows: Sequence[Row]) -> None:
        for part in batches(rows, _BATCH, _BATCH_BYTES, lambda row: len(row.body.encode())):
            async with reaching_weaviate():
                result = await self._rows(generation, writing=True).data.insert_many([*map(_object, part)])
            if result.has_errors:  # when a shard fails, only the first object is flagged
                raise Unavailable("Weaviate failed a write")

    async def delete(self, generation: Generation, ids: Sequence[int]) -> None:
        for part in chunks(ids, _BATCH):
            filters = Filter.by_id().contains_any([UUID(int=each) for each in part])
            async with reaching_weaviate():
                result = await self._rows(generation, writing=True).data.delete_many(filters)
            if result.failed:
                raise Unavailable("Weaviate failed a delete")

    async def scan(
        self,
        generation: Generation,
        user_id: str,
        families: Collection[Family],
        expected: int,
        *,
        whole: bool,
    ) -> list[Row]:
        labels = [digest(user_id, "family", family) for family in families]
        rows = await self._labelled(generation, labels, expected, whole)
        return [row for row in rows if row.user_id == user_id and FAMILY[row.kind] in families]

    async def lookup(self, generation: Generation, user_id: str, keys: Collection[str]) -> list[Row]:
        rows = []
        for part in chunks(list(keys), _BATCH):
            labels, wanted = [digest(user_id, "key", key) for key in part], set(part)
            found = await self._labelled(generation, labels, len(part), True)
            rows += [row for row in found if row.user_id == user_id and row.key in wanted]
        return rows

    async def _labelled(
        self, generation: Generation, labels: Sequence[str], expected: int, whole: bool
    ) -> list[Row]:
        """Small reads share a query, so the answer may hold other callers' rows too."""
        if expected > _SHARED_ROWS:
            return await self._fetch(generation, whole, _any_of(labels), skip_first=expected >= _PAGE)
        if (generation, whole) not in self._reads:
            read = partial(self._fetch_for_all, generation, whole)
            self._reads[generation, whole] = SharedCall(read, _SHARED_READERS)
        return await self._reads[generation, whole](labels)

    async def _fetch_for_all(
        self, generation: Generation, whole: bool, asked: list[Sequence[str]]
    ) -> list[Row]:
        return await self._fetch(generation, whole, _any_of({label for labels in asked for label in labels}))

    async def _fetch(
        self, generation: Generation, whole: bool, filters: Any, depth: int = 0, skip_first: bool = False
    ) -> list[Row]:
        if not skip_first:
            try:
                async with reaching_weaviate():
                    found = await self._rows(generation).query.fetch_objects(
                        filters=filters,
                        limit=_PAGE,
                        include_vector=whole,
                        return_properties=["heading", "body"] if whole else ["heading"],
                    )
                if len(found.objects) < _PAGE or depth == _SLICE_DEPTH:
                    return [_row(item) for item in found.objects]
            except NoCollection:
                return []
            except TooLarge:
                if depth == _SLICE_DEPTH:
                    raise
        slices = (filters & _any_of([f"{depth}x{digit}"]) for digit in range(16))
        return [row for part in slices for row in await self._fetch(generation, whole, part, depth + 1)]

    async def search(
        self, generation: Generation, user_id: str, vector: Vectors, limit: int
    ) -> dict[int, float]:
        with suppress(NoCollection):
            async with reaching_weaviate():
                found = await self._rows(generation).query.near_vector(
                    vector.tolist(),
                    filters=_any_of([digest(user_id, "family", "memory")]),
                    limit=min(limit, _MOST_RESULTS),
                    return_properties=[],
                    return_metadata=MetadataQuery(distance=True),
                )
            return {item.uuid.int: 1 - item.metadata.distance for item in found.objects}
        return {}
