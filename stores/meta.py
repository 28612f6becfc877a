"""The store's format version and embedding model."""

import json

from ebbing.schemas import Misconfigured

from .records import FORMAT_VERSION, Meta
from .rows import Row, Store

_NO_USER = "\u2400"
_KEY = "meta"


def meta_row(meta: Meta) -> Row:
    return Row(_NO_USER, _KEY, "meta", meta.model_dump_json())


async def read_meta(store: Store) -> Meta | None:
    if not (rows := await store.get(_NO_USER, [_KEY])):
        return None
    # Of a later format, no other field can be relied on.
    if (found := json.loads(rows[0].body)["format"]) > FORMAT_VERSION:
        raise Misconfigured(
            f"the store has format {found}, and this Ebbing reads up to {FORMAT_VERSION}: upgrade Ebbing"
        )
    return Meta.model_validate_json(rows[0].body)


async def write_meta(store: Store, meta: Meta) -> None:
    await store.put([meta_row(meta)])


def check_meta(meta: Meta, embedder: str) -> Meta:
    """Refuse a store that we would misread."""
    if not meta.ready:
        raise Misconfigured(
            "a rebuild of the store is running or was interrupted: let it end, or run `ebbing rebuild` again"
        )
    if meta.embedder != embedder:
        raise Misconfigured(
            f"the store was embedded with {meta.embedder}, not {embedder}: "
            "set EBBING_EMBEDDING_MODEL back, or re-embed with `ebbing rebuild --replace`"
        )
    return meta


async def claim(store: Store, embedder: str) -> Meta:
    """Mark a new store as ours, and check one that is not new."""
    while not (meta := await read_meta(store)):
        await store.create(meta_row(Meta(embedder=embedder)))
    return check_meta(meta, embedder)
