"""Tables and lines for people, JSON for scripts. Whatever a user wrote stays inert text in both."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import typer
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ebbing.schemas import Change, HitCount, Memory, Receipt, Result

SHORT_ID = 8
# Control characters, lone surrogates, and the marks that reorder or hide text.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]",
)
_UNWRAPPED = 10_000


def plain(text: object) -> str:
    """One line that a terminal shows and does not obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], " ".join(str(text).split()))


def json_line(value: object) -> bytes:
    text = json.dumps(to_jsonable_python(value), ensure_ascii=False)
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text).encode()


def show(view: Table | str) -> None:
    """Only a terminal gets wrapped rows; in a pipe each is one line, for grep."""
    if isinstance(view, str):
        typer.echo(view)
        return
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED)
    with console.capture() as capture:
        console.print(view)
    typer.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _day(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d}" if moment else ""


def _minute(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M}"


def _short(turn_id: str) -> str:
    """A hash is cut; an id that somebody chose is shown whole."""
    return turn_id[:SHORT_ID] if re.fullmatch("[0-9a-f]{32}", turn_id) else turn_id


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """The last column holds the text, and is the only one that wraps."""
    columns = [Column(heading, no_wrap=True) for heading in headings[:-1]]
    last = Column(headings[-1], overflow="fold")
    table = Table(*columns, last, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(Text(f"{cell:.2f}" if isinstance(cell, float) else plain(cell)) for cell in row))
    return table


def _fact(memory: Memory) -> str:
    speaker = f"{memory.speaker}: " if memory.speaker else ""
    marks = [mark for mark, holds in (("safety", memory.safety), ("pinned", memory.pinned)) if holds]
    return speaker + memory.fact + (f" ({', '.join(marks)})" if marks else "")


def results_table(results: Iterable[Result]) -> Table:
    """Each result with the parts of its score."""
    return _table(
        ["id", "score", "cosine", "words", "relevance", "retention", "fact"],
        (
            [r.id[:SHORT_ID], r.score, r.similarity, r.keyword_score, r.relevance, r.decay_score, _fact(r)]
            for r in results
        ),
    )


def memories_table(memories: Iterable[Memory]) -> Table:
    return _table(
        ["id", "status", "tier", "stated", "hits", "fact"],
        ([m.id[:SHORT_ID], m.status, m.tier, _day(m.stated_at), m.hit_count, _fact(m)] for m in memories),
    )


def forecast_table(memories: Iterable[Memory]) -> Table:
    return _table(
        ["id", "ends", "why", "tier", "fact"],
        ([m.id[:SHORT_ID], _day(m.valid_to), m.history[-1].reason, m.tier, _fact(m)] for m in memories),
    )


def history_table(versions: Iterable[Memory]) -> Table:
    """What happened to each version, with the text that it had at the time."""
    rows: list[list[str]] = []
    for memory in versions:
        text, own = memory.fact, []
        for entry in reversed(memory.history):
            why = entry.reason or "" if entry.kind == "evicted" else text
            turn = f" (turn {_short(entry.turn_id)})" if entry.turn_id else ""
            own.append([memory.id[:SHORT_ID], memory.status, _minute(entry.at), entry.kind, why + turn])
            text = entry.previous or text
        rows += own[::-1] or [[memory.id[:SHORT_ID], memory.status, _minute(memory.stated_at), "", text]]
    return _table(["id", "now", "when (UTC)", "event", "fact"], rows)


def hits_table(counts: Iterable[HitCount], memories: Iterable[Memory]) -> Table:
    facts = {memory.id: _fact(memory) for memory in memories}
    return _table(
        ["id", "window (UTC)", "hits", "fact"],
        (
            [
                hit.memory_id[:SHORT_ID],
                _minute(hit.window_start),
                hit.count,
                facts.get(hit.memory_id, "(gone)"),
            ]
            for hit in counts
        ),
    )


def change_line(change: Change) -> str:
    """One event as plain text. Print it with `typer.echo`, or in a `rich.text.Text`, never as markup."""
    data = change.data
    if data.memory:
        what = f"{data.memory.id[:SHORT_ID]} [{data.memory.tier}] {_fact(data.memory)}"
    else:
        what = f"turn {_short(data.turn_id)}" if data.turn_id else (data.memory_id or "")[:SHORT_ID]
    rest = plain(f"{data.user_id} #{data.seq} {what} ({data.reason})")
    return f"{_minute(change.time)}  {change.verb:<10}  {rest}"


def receipt_line(receipt: Receipt) -> str:
    words = [receipt.action, receipt.id or ""]
    if receipt.replaced_id:
        words.append(f"in place of {receipt.replaced_id}")
    if receipt.count is not None:
        words.append(f"({counted(receipt.count, 'memory', 'memories')})")
    line = plain(" ".join(words))
    if receipt.gone_by and receipt.gone_by > receipt.at:
        return f"{line}; the last copy is due to go by {_minute(receipt.gone_by)} UTC"
    return line
