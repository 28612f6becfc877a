"""Opens the store that the settings name, without creating one."""

from contextlib import AsyncExitStack

from ebbing.agents import wall_clock
from ebbing.schemas import Misconfigured
from ebbing.stores import FILE_NAME, Database, Repository, SQLiteStore, Store, read_meta

from .settings import Settings
from .wiring import Wiring, weaviate_store

NOT_BY_URL = (
    "this command cannot go through a URL: for a cluster, set EBBING_KAFKA and EBBING_WEAVIATE and unset"
    " EBBING_URL; for a data folder, stop the server and pass --data"
)


def require_data(settings: Settings) -> None:
    if settings.url and "data" not in settings.model_fields_set:  # the default folder is not that server's
        raise Misconfigured(NOT_BY_URL)
    if not (settings.data / FILE_NAME).is_file():
        raise Misconfigured(f"{settings.data} holds no Ebbing data: name the folder with --data")


def existing_database(settings: Settings, stack: AsyncExitStack) -> Database:
    require_data(settings)
    database = Database(settings.data)
    stack.callback(database.close)
    return database


async def existing_store(settings: Settings, stack: AsyncExitStack) -> tuple[Store, Repository]:
    """For reading. A store that is missing or half rebuilt is refused, since it would pass for an empty one."""
    store: Store
    if settings.kafka:
        store = weaviate = weaviate_store(settings)
        stack.push_async_callback(weaviate.close)
        meta = await read_meta(store) if await weaviate.exists() else None
    else:
        store = SQLiteStore(existing_database(settings, stack))
        meta = await read_meta(store)
    if not meta or not meta.ready:
        raise Misconfigured("the store is missing or half rebuilt: `ebbing doctor` names the fix")
    return store, Wiring(settings, stack, wall_clock).repository(store, meta)
