"""Which memories go into a context, and in which part."""

from typing import NamedTuple

from ebbing.schemas import Memory, Part

from ..profile import INSTRUCTION
from .order import Ranking

_INSTRUCTIONS = 6
_PROFILE_LINES, _FULL_PROFILE_LINES = 3, 10
_WORTH_A_LINE = 0.6
_SAME_CATEGORY_AGAIN = 0.8
_LOOKED_AT = 4
_NEAR_REPEAT = 0.7


class Line(NamedTuple):
    row: int
    part: Part
    matched: bool
    needs: list[int]
    """The newer values that must stand before it."""


def _part(memory: Memory) -> Part:
    return "safety" if memory.safety else "instruction" if memory.category == INSTRUCTION else "pinned"


def _profile(ranking: Ranking, shown: list[int]) -> list[int]:
    """The most telling current facts, on different subjects. A query with no matter gets more of them."""
    memories, columns = ranking.memories, ranking.memories.columns
    lines = _PROFILE_LINES if ranking.asked else max(_FULL_PROFILE_LINES, ranking.query.top_n)
    least, again = (_WORTH_A_LINE, 0) if ranking.asked else (0, _SAME_CATEGORY_AGAIN)
    strength = columns.describes * ranking.retention
    [rows] = ranking.filtered((strength > least) & ranking.valid).nonzero()
    if not len(rows):
        return []
    strength, categories = strength[rows], columns.category[rows]
    for category in {columns.category.item(row) for row in shown if columns.describes.item(row) > least}:
        strength[categories == category] *= again
    chosen: list[int] = []
    for _ in range(_LOOKED_AT * lines):
        if len(chosen) == lines or (best := strength.max(initial=0)) <= least:
            break
        place = min(
            (strength == best).nonzero()[0].tolist(), key=lambda n: ranking.newest_first(rows.item(n))
        )
        row, strength[place] = rows.item(place), 0
        if not ranking.newer_than(row) and memories.likeness_to_any(row, [*shown, *chosen]) < _NEAR_REPEAT:
            chosen.append(row)
            strength[categories == categories[place]] *= again
    return chosen


def select(ranking: Ranking) -> tuple[list[Line], int]:
    """The lines in the order of their claim on the budget, and how many older instructions there are besides.

    Safety facts come first, then the best match, the instructions, the other matches, the pinned and the profile.
    """
    memories, for_a_prompt = ranking.memories, ranking.query.style == "prompt"
    leads = ranking.valid & (memories.columns.leads > 0)
    parts: dict[Part, list[int]] = {"safety": [], "instruction": [], "pinned": []}
    for row in filter(ranking.within_bounds, ranking.best(leads, len(leads))):
        memory = memories.memories[row]
        if (part := _part(memory)) != "instruction" or for_a_prompt or memory.pinned:
            parts[part].append(row)
        else:
            leads[row] = False
    parts["instruction"].sort(
        key=lambda row: (not memories.memories[row].pinned, -memories.columns.stated[row])
    )
    left_over = max(len(parts["instruction"]) - _INSTRUCTIONS, 0)
    del parts["instruction"][_INSTRUCTIONS:]
    top = ranking.top() if ranking.asked or not for_a_prompt else []
    led = any(map(leads.item, top))
    matches = ranking.best(ranking.candidates & ~leads, ranking.query.top_n) if led else top
    claims: list[tuple[Part, list[int]]] = [
        ("safety", parts["safety"]),
        ("match", matches[:1]),
        ("instruction", parts["instruction"]),
        ("match", matches[1:]),
        ("pinned", parts["pinned"]),
    ]
    lines: dict[int, Line] = {}
    for part, rows in claims:
        for row in rows:
            needs = [newer for newer in ranking.newer_than(row) if part != "match" or ranking.passes(newer)]
            for newer in needs:
                lines.setdefault(newer, Line(newer, part, newer in top, []))
            lines[row] = Line(
                row, lines[row].part if row in lines else part, part == "match" or row in top, needs
            )
    if for_a_prompt:
        lines |= {row: Line(row, "profile", False, []) for row in _profile(ranking, list(lines))}
    return list(lines.values()), left_over
