"""Why one memory was, or was not, in the answer to a query."""

from datetime import datetime

from ebbing.schemas import Memory, Policy, Query, Result

from ..english.question import ENGLISH, Language
from ..lifecycle.forgetting_curve import ends_at
from ..profile import INSTRUCTION
from .context import assemble
from .filters import failed_filter
from .order import Ranking
from .relevance import FLOOR
from .working_set import Vectors, WorkingSet


def _when(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")


def _why_invalid(memory: Memory, query: Query, end: datetime | None) -> str:
    if query.at and query.at < memory.created_at:
        return f"it was first stated later, at {_when(memory.created_at)}"
    since = f" at {_when(end)}" if end else ""
    if memory.status == "superseded":
        return f"it was superseded by {memory.superseded_by}{since}"
    if memory.status == "evicted":
        return f"it was evicted, having ended{since}"
    return f"its lifetime ended{since}" if end == memory.expires_at else f"it faded{since}"


def _place(ranking: Ranking, row: int) -> str:
    order = ranking.best(ranking.candidates, len(ranking.candidates))
    return f"it ranks {order.index(row) + 1} of {len(order)}"


def _why_left_out(ranking: Ranking, row: int, result: Result, query: Query) -> str:
    if name := failed_filter(result, query.filters):
        return f"the filter `{name}` leaves it out"
    if not ranking.asked and query.style == "prompt":
        return "other facts say more about who the user is"
    if not ranking.candidates[row]:
        return f"it is below the relevance floor of {FLOOR}, even with credit for keywords"
    return f"{_place(ranking, row)}, and top_n is {query.top_n}"


def _why_returned(ranking: Ranking, row: int, result: Result) -> str:
    if result.safety or result.pinned:
        return f"it is {'a safety fact' if result.safety else 'pinned'}, so it is in every context"
    if result.part == "profile":
        return "it is among the most important facts about the user"
    if result.part == "instruction" and result.category == INSTRUCTION:
        return "it is a standing instruction, so it is in every context"
    if not (ranking.candidates[row] and (result.matched or not ranking.asked)):
        return "it may have replaced another memory in the context"
    if not result.matched:
        return f"{_place(ranking, row)} by importance and retention"
    lifted = ", ahead of an older memory on the same matter" if row in ranking.overtakers else ""
    return _place(ranking, row) + lifted


def explain(
    working_set: WorkingSet,
    query: Query,
    vector: Vectors | None,
    now: datetime,
    policy: Policy,
    language: Language = ENGLISH,
) -> tuple[str, Result | None]:
    """The reason, and the memory with the parts of its score if the user has it."""
    row = working_set.row(query.memory_id or "")
    if row is None:
        return "Not returned: this user has no such memory. It may have been forgotten or purged.", None
    if working_set.memories[row].hidden:
        return "Not returned: the user asked to forget it.", None
    ranking = Ranking(working_set, query, vector, now, policy, language)
    chosen, wanted = (
        next((r for r in reply.memories or () if r.id == query.memory_id and isinstance(r, Result)), None)
        for reply in (
            assemble(ranking),
            assemble(Ranking(working_set, query.changed(max_tokens=None), vector, now, policy, language)),
        )
    )
    result = chosen or wanted or ranking.result(row, False)
    if chosen:
        verdict = f"Returned: {_why_returned(ranking, row, result)}"
    elif wanted:
        verdict = f"Not returned: it does not fit in the token budget of {query.max_tokens}"
    elif not ranking.valid[row]:
        return f"Not returned: {_why_invalid(result, query, ends_at(result, working_set.profile))}.", result
    else:
        verdict = f"Not returned: {_why_left_out(ranking, row, result, query)}"
    return (
        f"{verdict}. Score {result.score:.3f}: similarity {result.similarity:.3f}, keywords "
        f"{result.keyword_score:.3f}, relevance {result.relevance:.3f}, retention {result.decay_score:.3f}."
    ), result
