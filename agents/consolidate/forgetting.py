"""Decides what a request to forget, made in a chat, hides."""

from collections.abc import Iterator, Mapping

from ebbing.memory import Profile, hidden, terms
from ebbing.schemas import Finding, HistoryEntry, Memory

from .pending_decision import PendingDecision
from .verdicts import Verdicts

REASON = "the user asked in a chat to forget it"
_LAST_FEW_CHANGES = 8


def _covered(
    pending: PendingDecision,
    request: Finding,
    said: HistoryEntry,
    cosines: Mapping[str, float],
    verdicts: Verdicts,
) -> Iterator[Memory]:
    """One speaker cannot have another's words forgotten."""
    own = [
        memory
        for memory in pending.known.memories.values()
        if not memory.hidden
        and memory.created_at <= said.at
        and (memory.speaker or request.speaker) == (request.speaker or memory.speaker)
    ]
    if request.about_turn:
        turn = said.session_id, request.about_turn
        yield from (m for m in own if any((entry.session_id, entry.turn_id) == turn for entry in m.history))
        return
    # A safety fact goes only if the judge, too, finds it covered.
    yield from (memory for memory in own if memory.id in request.replaces and not memory.safety)
    asked = set(terms(request.fact))

    def likelihood(memory: Memory) -> float:
        just_said = memory.seq > pending.seq - _LAST_FEW_CHANGES
        return cosines[memory.id] + (len(asked.intersection(terms(memory.fact))) + just_said) / 2

    yield from verdicts.covered((request.fact, said.at), sorted(own, key=likelihood, reverse=True))


def hide(
    pending: PendingDecision,
    request: Finding,
    said: HistoryEntry,
    cosines: Mapping[str, float],
    verdicts: Verdicts,
    profile: Profile,
) -> None:
    """A memory goes with its earlier versions, and with its words in the quotes of the facts said beside it."""
    memories, quotes = pending.known.memories, dict[str, set[str]]()
    waiting = [memory.id for memory in _covered(pending, request, said, cosines, verdicts)]
    while waiting:
        if (memory := memories.get(waiting.pop())) and not memory.hidden:
            verb = "updated" if memory.status == "evicted" else "evicted"
            pending.write(verb, hidden(memory, REASON, pending.now, profile), REASON)
            waiting += memory.supersedes
            for turn_id in memory.source_turn_ids:
                quotes.setdefault(turn_id, set()).add(memory.quote or memory.fact)
    for memory in [memory for memory in memories.values() if memory.quote and not memory.hidden]:
        beside = (quote for turn_id in memory.source_turn_ids for quote in quotes.get(turn_id, ()))
        if any(quote in (memory.quote or "") for quote in beside):
            pending.write("updated", memory.changed(quote=None), REASON)
