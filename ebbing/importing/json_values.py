"""The values of JSON Lines, or of JSON spread over many lines, each with its place."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from .files import UNDECODED, WRONG_ENCODING, Bad, Item

HEAD_LINES = 20
# Not strict, so that a tab typed inside a string is a tab.
_DECODER = json.JSONDecoder(strict=False)
# Between values: commas, the marks of joined files, comment lines and Markdown fences.
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]|^(?:```|//|#).*)*+", re.MULTILINE)
_WHOLE_LINE = re.compile(r"\ufeff?(\{.*\}|\[.+\]),?\s*")
_OPENER = re.compile(r"\s*[\[{]\s*(\{\s*)?|\s*\[.*[^\]\s]\s*|.*\[\s*")


def _is_json_lines(head: list[str]) -> bool:
    """Its first line may be a bad one, so any whole value at the margin will do."""
    lines = [line for line in head if not _GAP.fullmatch(line)]
    return not (lines and _OPENER.fullmatch(lines[0])) and any(map(_WHOLE_LINE.fullmatch, lines))


def json_values(head: list[str], rest: Iterable[str]) -> Iterator[Item | Bad]:
    """JSON Lines are read a line at a time. An array at the top gives its items."""
    if not _is_json_lines(head):
        yield from _scan("".join(chain(head, rest)), 1)
        return
    for number, line in enumerate(chain(head, rest), 1):
        yield from _scan(line.rstrip(), number)


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _scan(text: str, first_line: int) -> Iterator[Item | Bad]:
    line, counted, end = first_line, 0, 0
    index: int | None = None
    one_line = text.find("\n", 0, -1) < 0
    while (start := _skip(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        if text[start] == ("[" if index is None else "]"):
            index, end = 0 if index is None else None, start + 1
            continue
        index = None if index is None else index + 1
        where = f"line {line}, item {index}" if index and one_line else f"line {line}"
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            end = _next_sibling(text, start)
            unread = "; nothing after it was read" if end == len(text) and not one_line else ""
            yield Bad(where, f"not JSON: {_describe(error, first_line)}{unread}")
            index = index if end < len(text) else None
        else:
            yield Bad(where, WRONG_ENCODING) if UNDECODED.search(text, start, end) else Item(where, value)
    if index is not None:
        yield Bad(f"line {line}", "the array is never closed: is the file cut short?")


def _describe(error: Exception, first_line: int) -> str:
    if isinstance(error, json.JSONDecodeError):
        line = first_line + error.lineno - 1
        return f"{error.msg.removesuffix(' at')} at line {line}, column {error.colno}"
    return "nested too deeply, or a number too long"


def _next_sibling(text: str, start: int) -> int:
    """After a broken value, reading goes on at the next object that is indented as it was."""
    indent = text[text.rfind("\n", 0, start) + 1 : start]
    found = -1 if indent.strip() else text.find(f"\n{indent}{'[' if text[start] == '[' else '{'}", start)
    return len(text) if found < 0 else found
