"""Looks into a cluster's store."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from ebbing import Settings
from ebbing.existing_store import ClusterStore, existing_cluster
from ebbing.stores import Generation, Row, WeaviateStore
from ebbing.wiring import weaviate_store


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[ClusterStore]:
    async with AsyncExitStack() as stack:
        yield await existing_cluster(settings, stack)


@asynccontextmanager
async def collections(settings: Settings) -> AsyncIterator[WeaviateStore]:
    """Weaviate alone, with no log to check it against."""
    async with AsyncExitStack() as stack:
        store = weaviate_store(settings, stack)
        await store.client.connect()
        yield store


async def generations(settings: Settings) -> list[Generation]:
    async with collections(settings) as store:
        return await store.generations()


async def raw_rows(settings: Settings, user_id: str) -> list[Row]:
    """All that Weaviate gives for a user, dead versions included."""
    async with collections(settings) as store:
        families = ["memory", "outcome", "note"]
        pages = [
            await store.scan(each, user_id, families, 0, whole=True) for each in await store.generations()
        ]
        return [row for page in pages for row in page]


async def drop_all(settings: Settings) -> None:
    async with collections(settings) as store:
        for generation in await store.generations():
            await store.drop(generation)


def files_holding(folder: Path, *contents: bytes) -> list[Path]:
    found = []
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # servers remove files meanwhile
            held = file.read_bytes()
            found += [file] if any(each in held for each in contents) else []
    return found
