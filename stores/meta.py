"""The store's format version and embedding model."""

from ebbing.schemas import Misconfigured

from .records import FORMAT_VERSION, Meta
from .rows import Row, Store

_NO_USER = "\u2400"
_KEY = "meta"


def _row(meta: Meta) -> Row:
    return Row(_NO_USER, _KEY, "meta", meta.model_dump_json())


async def read_meta(store: Store) -> Meta | None:
    rows = await store.get(_NO_USER, [_KEY])
    meta = Meta.model_validate_json(rows[0].body) if rows else None
    if meta and meta.format > FORMAT_VERSION:
        raise Misconfigured(
            f"the store has format {meta.format}, and this Ebbing reads up to {FORMAT_VERSION}: upgrade Ebbing"
        )
    return meta


async def write_meta(store: Store, meta: Meta) -> None:
    await store.put([_row(meta)])


async def claim(store: Store, embedder: str) -> Meta:
    """Mark a new store as ours, and refuse one that we would misread."""
    while not (meta := await read_meta(store)):
        await store.create(_row(Meta(embedder=embedder)))
    if not meta.ready:
        raise Misconfigured("a rebuild of the store was interrupted: run `ebbing rebuild` again")
    if meta.embedder != embedder:
        raise Misconfigured(
            f"the store was embedded with {meta.embedder}, not {embedder}: "
            "set EBBING_EMBEDDING_MODEL back, or re-embed with `ebbing rebuild --replace`"
        )
    return meta
