"""Reads the Weaviate collection of format 1."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from uuid import UUID

import numpy as np
from weaviate.classes.query import Filter

from ebbing.memory import embedded_text
from ebbing.models import SharedCall, Vectors
from ebbing.schemas import Memory, digest

from ..meta import META_KEY, NO_USER, known_format
from ..records import FORMAT_VERSION, Meta
from ..weaviate_client import NoCollection, TooLarge, WeaviateClient, reaching_weaviate

_PAGE = 200
_PAGE_SECONDS = 120
_MOST_RESULTS = 10_000


class FormerMeta(Meta):
    ready: bool = True
    """False if a rebuild was interrupted."""
    seq_floor: int = 0


class FormerRows:
    """Some partitions' rows, in a nameless temporary file that goes with this object."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE rows (partition, user_id, kind, position, body);"
            "CREATE INDEX by_user ON rows (user_id, kind, position);"
        )

    def __del__(self) -> None:
        self._db.close()

    def add(self, partition: int, user_id: str, kind: str, position: int, body: str) -> None:
        self._db.execute(
            "INSERT INTO rows VALUES (?, ?, ?, ?, ?)", (partition, user_id, kind, position, body)
        )

    def users(self, partition: int) -> list[str]:
        return [
            u
            for (u,) in self._db.execute("SELECT DISTINCT user_id FROM rows WHERE partition = ?", [partition])
        ]

    def bodies(self, user_id: str, *kinds: str) -> Iterator[str]:
        sql = "SELECT body FROM rows WHERE user_id = ? AND kind = ? ORDER BY position"
        return (body for kind in kinds for (body,) in self._db.execute(sql, (user_id, kind)))


class FormerCollection:
    """The one collection of format 1, and the second in which a rebuild kept its notes."""

    def __init__(self, client: WeaviateClient, name: str, partition_of: Callable[[str], int]) -> None:
        self._client, self._name, self._partition_of = client, name, partition_of
        self._names = (name, f"{name}_carried")
        self._meta_path = f"/objects/{name}/{UUID(digest(NO_USER, META_KEY))}"
        self.rows: SharedCall[int, FormerRows] = SharedCall(self._read, 10_000)
        """Given a partition. Those that ask together share one pass over the collection."""

    async def _exists(self, name: str) -> bool:
        return bool(await self._client.find(f"/schema/{name}"))

    async def meta(self) -> FormerMeta | None:
        found = await self._exists(self._name) and await self._client.find(self._meta_path)
        return FormerMeta.model_validate_json(known_format(found["properties"]["body"])) if found else None

    async def retire(self, meta: FormerMeta) -> None:
        """From here on, the workers of format 1 refuse to start."""
        body = meta.changed(format=FORMAT_VERSION).model_dump_json()
        await self._client.rest(
            "PATCH", self._meta_path, json={"class": self._name, "properties": {"body": body}}
        )

    async def drop(self) -> None:
        for name in reversed(self._names):
            if await self._exists(name):
                await self._client.rest("DELETE", f"/schema/{name}")

    async def _read(self, partitions: list[int]) -> FormerRows:
        """Over REST, since a decision could outgrow a gRPC message."""
        rows = FormerRows()
        for name in [name for name in self._names if await self._exists(name)]:
            query: dict[str, str | int] = {"class": name, "limit": _PAGE, "after": ""}
            while page := (await self._client.rest("GET", "/objects", _PAGE_SECONDS, params=query))[
                "objects"
            ]:
                query["after"] = page[-1]["id"]
                for row in (item["properties"] for item in page):
                    partition = self._partition_of(row["user_id"])
                    if partition in partitions and row["kind"] not in ("meta", "spent"):
                        rows.add(partition, row["user_id"], row["kind"], row["position"], row["body"])
        return rows

    async def vectors(self, user_id: str) -> dict[str, Vectors]:
        """By text. Whatever is not among them is embedded again."""
        labels = [digest(user_id, "kind", kind) for kind in ("active", "closed")]
        with suppress(NoCollection, TooLarge):
            async with reaching_weaviate():
                found = await self._client.collection(self._name).query.fetch_objects(
                    filters=Filter.by_property("labels").contains_any(labels),
                    limit=_MOST_RESULTS,
                    include_vector=True,
                    return_properties=["body"],
                )
            return {
                embedded_text(Memory.model_validate_json(item.properties["body"])): np.array(
                    vector, np.float32
                )
                for item in found.objects
                if (vector := item.vector.get("default"))
            }
        return {}
