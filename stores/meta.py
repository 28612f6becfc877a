"""The checks that keep a store from being misread."""

import json

from ebbing.schemas import Misconfigured

from .records import FORMAT_VERSION

NO_USER, META_KEY = "\u2400", "meta"
"""The row that describes a data folder, or a collection of format 1."""


def known_format(body: str | bytes) -> str | bytes:
    """Of a later format, no other field can be relied on."""
    if (found := json.loads(body)["format"]) > FORMAT_VERSION:
        raise Misconfigured(
            f"the store has format {found}, and this Ebbing reads up to {FORMAT_VERSION}: upgrade Ebbing"
        )
    return body


def check_embedder(stored: str, wanted: str) -> None:
    if stored != wanted:
        raise Misconfigured(
            f"the store was embedded with {stored}, not {wanted}: "
            "set EBBING_EMBEDDING_MODEL back, or re-embed with `ebbing rebuild --replace`"
        )
