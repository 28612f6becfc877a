"""Lays turns out as the messages of one or more LLM calls, leaving out none of a user's words."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ebbing.memory import without_context
from ebbing.schemas import Turn

# Sizes are UTF-8 bytes, which follow tokens across scripts. A call fits a context of 4,096 tokens.
CALL_BYTES = 4_000
CALL_TURNS = 20
CONTEXT_BYTES = 600
_ASIDE_BYTES = 300
_ANSWER_BYTES = 1_200
_LEAST_BYTES = 300
_BREAKS = (("\n",), (". ", "! ", "? ", "。", "！", "？"), (" ",))


class Line(NamedTuple):
    turn: Turn
    text: str
    place: int | None = None
    """Its turn's index in the batch. Without one it is only context."""

    @property
    def size(self) -> int:
        return len(self.text.encode())


def day(moment: datetime) -> str:
    return f"{moment:%a %Y-%m-%d}"


def _pieces(text: str, size: int) -> Iterator[str]:
    """Cut at the strongest break in the second half of each piece."""
    start = 0
    while start < len(text):
        piece = text[start : start + size].encode()[:size].decode(errors="ignore")
        if start + len(piece) < len(text):
            cuts = (max(piece.rfind(mark, len(piece) // 2) for mark in marks) + 1 for marks in _BREAKS)
            piece = piece[: next(filter(None, cuts), len(piece))]
        yield piece
        start += len(piece)


def _ends(text: str, size: int, start: int) -> str:
    raw = text.encode()
    return (raw[:start] + b" ... " + raw[start - size :]).decode(errors="ignore") if len(raw) > size else text


def _aside(line: Line) -> Line:
    """Shorten a line to context. Its end is what the next message answers."""
    return Line(line.turn, _ends(line.text, _ASIDE_BYTES, _ASIDE_BYTES // 3))


def _recent(lines: Sequence[Line]) -> list[Line]:
    kept: list[Line] = []
    room = CONTEXT_BYTES
    for line in map(_aside, reversed(lines)):
        room -= line.size + 30
        if room < 0:
            break
        kept.append(line)
    return kept[::-1]


def _lines(turns: Sequence[Turn], context: Sequence[Turn]) -> Iterator[Line]:
    for place, turn in enumerate([*context, *turns], -len(context)):
        if turn.role not in ("user", "assistant") or not (text := without_context(turn.content).strip()):
            continue
        if turn.role == "user" and place >= 0:
            yield from (Line(turn, piece, place) for piece in _pieces(text, CALL_BYTES))
        elif place >= 0:  # What was done is told at the start of an answer or at its end.
            yield Line(turn, _ends(text, _ANSWER_BYTES, _ANSWER_BYTES // 2), place)
        else:
            yield _aside(Line(turn, text))


class Transcript(NamedTuple):
    """The messages of one call. It ends with a numbered line."""

    lines: Sequence[Line]

    @property
    def spoken(self) -> list[Line]:
        return [line for line in self.lines if line.place is not None]

    @property
    def divisible(self) -> bool:
        return len(self.spoken) > 1 or self.lines[-1].size > _LEAST_BYTES

    def halves(self) -> list["Transcript"]:
        if len(self.spoken) > 1:
            return list(_packed(self.lines, (len(self.spoken) + 1) // 2))
        *before, last = self.lines
        parts = [last._replace(text=piece) for piece in _pieces(last.text, last.size * 2 // 3)]
        return list(_packed([*before, *parts], 1))

    def messages(self) -> list[dict[str, Any]]:
        messages, number = [], 0
        for line in self.lines:
            message: dict[str, Any] = {"role": line.turn.role, "name": line.turn.name, "text": line.text}
            if line.place is not None:
                number += 1
                message = {
                    "turn": number,
                    "date": line.turn.timestamp and day(line.turn.timestamp),
                    "to": line.turn.agent_id,
                } | message
            messages.append({key: value for key, value in message.items() if value})
        return messages


def _packed(lines: Sequence[Line], most: int) -> Iterator[Transcript]:
    spoken = [index for index, line in enumerate(lines) if line.place is not None]
    while spoken:
        first, *others = spoken[:most]
        fit = [i for i in others if sum(line.size for line in lines[first : i + 1]) <= CALL_BYTES]
        yield Transcript([*_recent(lines[:first]), *lines[first : max(fit, default=first) + 1]])
        del spoken[: 1 + len(fit)]


def transcripts(turns: Sequence[Turn], context: Sequence[Turn]) -> Iterator[Transcript]:
    return _packed(list(_lines(turns, context)), CALL_TURNS)
