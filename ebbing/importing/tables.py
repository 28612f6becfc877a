"""The rows of a CSV file, as records."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from ebbing.schemas import MAX_CONTENT_CHARS, Invalid, load_json

from .fields import bare, recognise
from .files import UNDECODED, WRONG_ENCODING, Bad, Item

_DELIMITERS = ",;\t|"
_NO_VALUE = {"", "null", "NULL", "None", "NaN", "nan", "NaT", "NA", "N/A", "n/a", "#N/A", "\\N", "-"}


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(head: list[str]) -> Header | None:
    """The first line that names a role and a content column. Titles may stand above it."""
    for number, line in enumerate(head, 1):
        if len(line) > 10_000 or line.lstrip().startswith(("{", "[")) or '":' in line:
            continue
        for delimiter in _DELIMITERS:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if {"role", "content"} <= recognise(names).keys():
                return Header(number, delimiter, names)
    return None


def table_rows(header: Header, head: list[str], rest: Iterable[str]) -> Iterator[Item | Bad]:
    for field, name in recognise(header.names).items():
        if [*map(bare, header.names)].count(bare(name)) > 1:
            raise Invalid(f"line {header.line}: two columns give the {field}; rename or remove one")
    lines = islice(enumerate(chain(head, rest), 1), header.line, None)
    for row in _rows(lines, header.delimiter):
        if isinstance(row, Bad):
            yield row
        elif "".join(row.value).strip() not in ("", "```") and not _repeats(header, row.value):
            try:
                yield Item(row.where, _record(header, row.value))
            except Invalid as error:
                yield Bad(row.where, str(error))


def _repeats(header: Header, cells: list[str]) -> bool:
    """Files that were joined have their header more than once."""
    return len(cells) == len(header.names) and all(
        bare(cell) == bare(name) for cell, name in zip(cells, header.names, strict=True)
    )


def _rows(lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[Item | Bad]:
    """A quote that is left open spoils one line: those that it swallowed are read again."""
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1].removesuffix("\x1a")

    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_CONTENT_CHARS))
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
                yield Item(f"line {taken[0][0]}", cells)
                taken.clear()
        except csv.Error as error:
            yield Bad(f"line {taken[0][0]}", f"not CSV, check its quotes: {error}")
            again.extendleft(reversed(taken[1:]))
            taken.clear()
        else:
            return


def _record(header: Header, cells: list[str]) -> dict[str, Any]:
    if any(map(UNDECODED.search, cells)):
        raise Invalid(WRONG_ENCODING)
    if any(map(str.strip, cells[len(header.names) :])):
        raise Invalid(
            f"{len(cells)} cells under {len(header.names)} columns: quote text that holds {header.delimiter!r}"
        )
    row = dict(zip(header.names, map(str.strip, cells), strict=False))
    record: dict[str, Any] = {
        field: row[name]
        for field, name in recognise(header.names).items()
        if name in row and (field in ("content", "user_id") or row[name] not in _NO_VALUE)
    }
    apart = {bare(name): cell for name, cell in row.items()}
    if "timestamp" in record and record["timestamp"] == apart.get("date"):
        record["timestamp"] += f" {apart.get('time', '')}"
    if record.get("user_id") in ("NULL", "NaN", "N/A", "#N/A", "\\N"):
        raise Invalid(f"user_id: {record['user_id']} marks a missing value, and names no user")
    for field in record.keys() & {"metadata", "schema_version"}:
        try:
            record[field] = load_json(record[field].encode())
        except Invalid as error:
            raise Invalid(f"{field}: {error}") from None
    return record
