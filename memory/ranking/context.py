"""Results as text for a prompt."""

import re
from collections.abc import Sequence

from ebbing.schemas import Result

# Whitespace, control characters, and the marks that reorder or hide text.
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]+")
_PIECE = re.compile(rb"(?<=[a-z]{4})[a-z]{1,2}|[A-Z]?[a-z]{1,4}|\S| (?=[\d\x80-\xff])")


def estimate_tokens(text: str) -> int:
    """On the high side: a token for a word's first four letters, each two more, a digit or a sign.

    Outside ASCII it is a token a byte, which is the most that a byte-level tokenizer takes.
    """
    return len(_PIECE.findall(text.encode(errors="replace")))


def _line(number: int, result: Result) -> str:
    parts = f"importance: {round(result.importance, 2)}, decay: {result.decay_score:.2f}"
    speaker = f"{result.speaker}: " if result.speaker else ""
    date = f" (date: {result.event_date})" if result.event_date else ""
    line = f"[{number}] ({parts}, source: {result.source}) {speaker}{result.fact}{date}"
    return _BREAKS.sub(" ", line).rstrip()


def assemble(results: Sequence[Result], max_tokens: int | None) -> tuple[str, list[Result]]:
    """The context, and the results that are in it. A line goes in whole or not at all.

    Once a safety fact has not fitted, only other safety facts may use what is left.
    """
    lines: list[str] = []
    fitted: list[Result] = []
    spent, safety_left_out = 0, False
    for result in sorted(results, key=lambda result: not result.safety):
        line = _line(len(lines) + 1, result)
        if max_tokens is not None:
            cost = estimate_tokens(line) + bool(lines)
            if spent + cost > max_tokens or (safety_left_out and not result.safety):
                safety_left_out |= result.safety
                continue
            spent += cost
        lines.append(line)
        fitted.append(result)
    return "\n".join(lines), fitted
