"""The cluster store: one Weaviate collection, filtered by a hash of the user."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

import grpc
import httpx
import numpy as np
import weaviate
from weaviate.classes.config import Configure, DataType, Property, Tokenization
from weaviate.classes.data import DataObject
from weaviate.classes.query import Filter, Sort
from weaviate.exceptions import UnexpectedStatusCodeError, WeaviateBaseError

from ebbing.models import Vectors
from ebbing.schemas import Misconfigured, Unavailable, batches, chunks, digest

from .rows import Kind, Row

# The client logs the objects of a failed batch, text and all.
logging.getLogger("weaviate-client").disabled = True

_PAGE = 2_500
_BATCH = 500
_BATCH_BYTES = 8 * 2**20
_TIMEOUT_SECONDS = 20
_HUGE_ROW_SECONDS = 90
_QUICKER_THAN_A_RESTART_SECONDS = 0.9
_RETURNED = ["user_id", "key", "kind", "body", "position"]
_SWEPT: tuple[Kind, ...] = ("active", "closed", "outcome", "note", "ledger")


def _property(name: str, data_type: DataType, *, equal: bool = False, ranged: bool = False) -> Property:
    options: dict[str, Any] = {"index_range_filters": True} if ranged else {}
    if data_type in (DataType.TEXT, DataType.TEXT_ARRAY):
        options = {"index_searchable": False, "tokenization": Tokenization.FIELD}
    return Property(name=name, data_type=data_type, index_filterable=equal, **options)


_PROPERTIES = [
    *(_property(name, DataType.TEXT) for name in ("user_id", "key", "kind", "body")),
    _property("labels", DataType.TEXT_ARRAY, equal=True),
    _property("position", DataType.INT, ranged=True),
    _property("due", DataType.NUMBER, ranged=True),
    _property("prune_at", DataType.NUMBER, ranged=True),
]


def _uuid(user_id: str, key: str) -> UUID:
    return UUID(digest(user_id, key))


def _labelled(user_id: str, facet: str, values: Iterable[str]) -> Any:
    """Labels are hashes that include the user: Weaviate would trim or split a plain id."""
    return Filter.by_property("labels").contains_any([digest(user_id, facet, value) for value in values])


def _with_ids(user_id: str, keys: Iterable[str]) -> Any:
    return Filter.by_id().contains_any([_uuid(user_id, key) for key in keys])


def _properties(row: Row) -> dict[str, Any]:
    labels = [digest(row.user_id, "kind", row.kind), *(digest(row.user_id, "tag", tag) for tag in row.tags)]
    due = {} if row.due is None else {"prune_at" if row.kind == "spent" else "due": row.due}
    return {name: getattr(row, name) for name in _RETURNED} | {"labels": labels} | due


def _size(row: Row) -> int:
    return len(row.body.encode())


def _row(properties: dict[str, Any], vectors: dict[str, Any]) -> Row:
    vector = vectors.get("default")
    return Row(**properties, vector=np.array(vector, np.float32) if vector else None)


class _TooLarge(Unavailable):
    """A message is over gRPC's limit, 100 MB by default."""


class WeaviateStore:
    def __init__(
        self,
        url: str,
        collection: str,
        *,
        grpc_port: int = 50051,
        grpc_host: str | None = None,
        api_key: str | None = None,
        replication: int = 1,
    ) -> None:
        parts = urlsplit(url)
        secure = parts.scheme == "https"
        self._client = weaviate.use_async_with_custom(
            http_host=parts.hostname or "",
            http_port=parts.port or (443 if secure else 80),
            http_secure=secure,
            grpc_host=grpc_host or parts.hostname or "",
            grpc_port=grpc_port,
            grpc_secure=secure,
            auth_credentials=api_key,
            skip_init_checks=True,  # they would call PyPI
        )
        self._objects_url = f"{parts.scheme}://{parts.netloc}/v1/objects/{collection}"
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        # The client's HTTP pool takes time quadratic in its connections, and keeps only 20 of them open.
        self._rest_slots = asyncio.Semaphore(12)
        self._name, self._replication = collection, replication
        self._rows: Any = self._client.collections.use(collection, skip_argument_validation=True)

    @asynccontextmanager
    async def _reaching(self, seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[None]:
        """The client's own messages can quote an object, so only their kind is passed on."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except UnexpectedStatusCodeError as error:
            if error.status_code in (401, 403):
                raise Misconfigured("Weaviate refused the key: check EBBING_WEAVIATE_API_KEY") from None
            raise Unavailable(f"Weaviate answered {error.status_code}") from error
        except (WeaviateBaseError, httpx.HTTPError, grpc.RpcError, OSError) as error:
            if "message larger than max" in str(error):
                raise _TooLarge("a message is too large for Weaviate's GRPC_MAX_MESSAGE_SIZE") from None
            raise Unavailable(f"Weaviate is unavailable ({type(error).__name__})") from error

    async def open(self) -> None:
        async with self._reaching():
            await self._client.connect()
            if await self._client.collections.exists(self._name):
                return
            await self.check_replication()
            # A filtered search of under 40,000 objects is an exact scan, so the graph may be this cheap.
            index = Configure.VectorIndex.hnsw(
                ef_construction=8, max_connections=4, vector_cache_max_objects=200_000
            )
            try:
                await self._client.collections.create(
                    self._name,
                    properties=_PROPERTIES,
                    vector_config=Configure.Vectors.self_provided(vector_index_config=index),
                    replication_config=Configure.replication(factor=self._replication),
                )
            except UnexpectedStatusCodeError:
                if not await self._client.collections.exists(self._name):  # else another worker won
                    raise

    async def exists(self) -> bool:
        """Connects, like `open`, but creates nothing."""
        async with self._reaching():
            await self._client.connect()
            return await self._client.collections.exists(self._name)

    async def check_replication(self) -> None:
        """Weaviate's own refusal would look like an outage."""
        if self._replication > 1:
            async with self._reaching():
                nodes = len(await self._client.cluster.nodes())
            if nodes < self._replication:
                raise Misconfigured(
                    f"EBBING_WEAVIATE_REPLICATION is {self._replication}, but Weaviate has {nodes} node(s)"
                )

    async def read_only_shards(self) -> list[str]:
        async with self._reaching():
            return [
                shard.name for shard in await self._rows.config.get_shards() if shard.status == "READONLY"
            ]

    async def drop(self) -> None:
        """The only certain way to take old text off Weaviate's disk."""
        async with self._reaching():
            await self._client.collections.delete(self._name)

    async def clear(self) -> None:
        await self.drop()
        await self.open()

    async def close(self) -> None:
        await self._client.close()

    async def _page(self, limit: int, include_vector: bool = True, **query: Any) -> tuple[list[Row], int]:
        """The first rows, and the limit that they were read with: a lower one, if `limit` would not fit."""
        while limit:
            with suppress(_TooLarge):
                async with self._reaching():
                    found = await self._rows.query.fetch_objects(
                        limit=limit, include_vector=include_vector, return_properties=_RETURNED, **query
                    )
                return [_row(item.properties, item.vector) for item in found.objects], limit
            limit //= 2
        async with self._reaching():
            found = await self._rows.query.fetch_objects(limit=1, return_properties=[], **query)
        return [await self._huge_row(item.uuid) for item in found.objects], 1

    async def _huge_row(self, uuid: UUID) -> Row:
        """A decision can outgrow a message alone. It was written over REST, and can be read back so."""
        async with (
            self._reaching(_HUGE_ROW_SECONDS),
            httpx.AsyncClient(headers=self._headers, timeout=_HUGE_ROW_SECONDS, trust_env=False) as http,
        ):
            response = await http.get(f"{self._objects_url}/{uuid}", params={"include": "vector"})
            found = response.raise_for_status().json()
        return _row({name: found["properties"][name] for name in _RETURNED}, found.get("vectors") or {})

    async def _fetch_all(self, filters: Any) -> list[Row]:
        by_position = Sort.by_property("position")
        page, limit = await self._page(_PAGE, filters=filters, sort=by_position)
        rows = page
        while len(page) == limit:
            later = filters & Filter.by_property("position").greater_than(page[-1].position)
            page, limit = await self._page(min(2 * limit, _PAGE), filters=later, sort=by_position)
            rows = rows + page
        return list({row.key: row for row in rows}.values())

    async def get(self, user_id: str, keys: Sequence[str]) -> list[Row]:
        rows: list[Row] = []
        for part in chunks(keys, _BATCH):
            page, limit = await self._page(len(part), filters=_with_ids(user_id, part))
            rows += page
            if len(page) == limit:
                read = {row.key for row in page}
                rows += await self.get(user_id, [key for key in part if key not in read])
        return rows

    async def scan(self, user_id: str, kinds: Sequence[Kind]) -> list[Row]:
        return await self._fetch_all(_labelled(user_id, "kind", kinds))

    async def everything(self) -> AsyncIterator[Row]:
        after = None
        while page := (await self._page(_BATCH, include_vector=False, after=after))[0]:
            after = _uuid(page[-1].user_id, page[-1].key)
            for row in page:
                yield row

    async def tagged(self, user_id: str, tags: Sequence[str]) -> list[Row]:
        return await self._fetch_all(_labelled(user_id, "tag", tags)) if tags else []

    async def nearest(
        self, user_id: str, kind: Kind, vectors: Vectors, limit: int, floor: float
    ) -> list[Row]:
        rows: dict[str, Row] = {}
        for part in chunks(vectors.tolist(), 16):
            searches = (
                self._rows.query.near_vector(
                    vector,
                    filters=_labelled(user_id, "kind", [kind]),
                    limit=limit,
                    distance=1 - floor,
                    include_vector=True,
                    return_properties=_RETURNED,
                )
                for vector in part
            )
            async with self._reaching():
                pages = await asyncio.gather(*searches)
            found = (_row(item.properties, item.vector) for page in pages for item in page.objects)
            rows |= {row.key: row for row in found}
        return list(rows.values())

    async def due(self, user_id: str, now: float, limit: int) -> list[Row]:
        due = Filter.by_property("due").less_or_equal(now)
        return (await self._page(limit, filters=_labelled(user_id, "kind", _SWEPT) & due))[0]

    async def due_users(self, now: float, limit: int) -> list[str]:
        async with self._reaching():
            found = await self._rows.query.fetch_objects(
                filters=Filter.by_property("due").less_or_equal(now),
                limit=limit,
                return_properties=["user_id"],
            )
        return list(dict.fromkeys(item.properties["user_id"] for item in found.objects))

    async def create(self, row: Row) -> bool:
        seconds = _HUGE_ROW_SECONDS if len(row.body) > _BATCH_BYTES else _TIMEOUT_SECONDS
        async with self._rest_slots, self._reaching(seconds):
            try:
                await self._rows.data.insert(_properties(row), uuid=_uuid(row.user_id, row.key))
            except UnexpectedStatusCodeError as error:
                if error.status_code == 422 and "already exists" in str(error):
                    return False
                raise
        return True

    async def put(self, *stages: Sequence[Row]) -> None:
        # A batch's vectors are acknowledged before they are flushed. Sending one again flushes them.
        unflushed: list[Row] = []
        started = time.monotonic()
        for part in (part for rows in stages for part in batches(rows, _BATCH, _BATCH_BYTES, _size)):
            await self._insert([*unflushed, *part])
            unflushed = [row for row in part if row.vector is not None][:1]
        if unflushed:
            await self._insert(unflushed)
        # The client retries in silence, so a slow write may have spanned a crash that lost its vectors.
        if time.monotonic() - started > _QUICKER_THAN_A_RESTART_SECONDS:
            await self._check_indexed([row for rows in stages for row in rows])

    async def _check_indexed(self, rows: Sequence[Row]) -> None:
        vectors = {_uuid(row.user_id, row.key): row.vector for row in rows if row.vector is not None}
        for ids in chunks(list(vectors), _BATCH):
            async with self._reaching():
                found = await self._rows.query.near_vector(
                    vectors[ids[0]].tolist(),
                    filters=Filter.by_id().contains_any(ids),
                    limit=len(ids),
                    return_properties=[],
                )
            if len(found.objects) < len(ids):
                raise Unavailable("Weaviate lost the vectors of a write")

    async def _insert(self, rows: Sequence[Row]) -> None:
        objects = [
            DataObject(
                _properties(row),
                _uuid(row.user_id, row.key),
                vector=None if row.vector is None else {"default": row.vector.tolist()},
            )
            for row in rows
        ]
        async with self._reaching():
            result = await self._rows.data.insert_many(objects)
        if result.has_errors:  # when a shard fails, only the first object is flagged
            raise Unavailable("Weaviate failed a write")

    async def half_written(self, rows: Sequence[Row]) -> list[str]:
        damaged: list[str] = []
        for part in chunks(rows, _BATCH):
            user_id = part[0].user_id
            by_id = _with_ids(user_id, (row.key for row in part))
            indexed = [
                _labelled(user_id, "kind", {row.kind for row in part}),
                *(Filter.by_property(name).greater_or_equal(0) for name in ("position", "due")),
            ]
            # In this order, a row that is written meanwhile is not taken for damaged.
            stored, _ = await self._page(len(part), filters=by_id)
            sound, _ = await self._page(len(part), filters=Filter.all_of([by_id, *indexed]))
            damaged += {row.key for row in stored} - {row.key for row in sound}
        return damaged

    async def delete(self, user_id: str, keys: Sequence[str]) -> None:
        for part in chunks(keys, _BATCH):
            await self._delete(_with_ids(user_id, part))

    async def prune(self, now: float) -> None:
        while await self._delete(Filter.by_property("prune_at").less_or_equal(now)):
            pass

    async def _delete(self, filters: Any) -> int:
        async with self._reaching():
            result = await self._rows.data.delete_many(filters)
        if result.failed:
            raise Unavailable("Weaviate failed a delete")
        return int(result.successful)
