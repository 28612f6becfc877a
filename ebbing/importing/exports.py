"""The export file: JSON Lines, with a header and then a memory a line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TextIO

from ebbing.schemas import MAX_IMPORT_MEMORIES, Import, Invalid, Memory, validate

from ..clients.base import Client
from .files import Bad, Item
from .json_values import HEAD_LINES, json_values

HEADER = {"format": "ebbing-export", "version": 1}


@dataclass
class Imported:
    imported: int = 0
    already_there: int = 0
    bad_records: int = 0


def is_header(value: object) -> bool:
    return isinstance(value, dict) and value.get("format") == HEADER["format"]


def _records(text: TextIO) -> Iterator[Item | Bad]:
    """Exports that were joined have a header each."""
    headed = False
    for item in json_values(list(islice(text, HEAD_LINES)), text):
        if isinstance(item, Item) and is_header(item.value):
            headed = True
            if (version := item.value.get("version")) != HEADER["version"]:
                raise Invalid(
                    f"the export is in format {version}, and this Ebbing reads only {HEADER['version']}"
                )
        elif headed:
            yield item
        else:
            break
    if not headed:
        raise Invalid("this is not a file from `ebbing export`; for a chat file use `ebbing ingest`")


def _memory(item: Item | Bad) -> Memory:
    if isinstance(item, Bad):
        raise Invalid(item.why)
    memory = validate(Memory, item.value)
    validate(Import, {"user_id": memory.user_id, "memories": [memory]})
    return memory


async def import_file(
    client: Client, text: TextIO, as_user: str | None, on_bad: Callable[[Bad], None], totals: Imported
) -> None:
    """`totals` is kept current. `as_user` renames the file's one user, and never merges two."""

    def memories() -> Iterator[Memory]:
        owner = None
        for item in _records(text):
            try:
                memory = _memory(item)
                owner = owner or memory.user_id
                if as_user and memory.user_id != owner:
                    raise Invalid("a second user's memory: --user takes an export of one user")
                yield memory
            except Invalid as error:
                totals.bad_records += 1
                on_bad(Bad(item.where, str(error)))

    for user_id, owned in groupby(memories(), lambda memory: memory.user_id):
        while batch := list(islice(owned, MAX_IMPORT_MEMORIES)):
            new = await client.import_memories(as_user or user_id, batch)
            totals.imported += new
            totals.already_there += len(batch) - new
