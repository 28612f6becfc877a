"""Every way in which one memory can change."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, TypeVar, get_args

from ebbing.schemas import Fact, HistoryEntry, Memory, Status, Tier

from ..english.dates import dated, event_time
from ..profile import Profile
from .forgetting_curve import ends_at, expiry

T = TypeVar("T")
MAX_HISTORY = 32
MAX_SOURCE_TURNS = 100
_LONGEST_FIRST: tuple[Tier, ...] = get_args(Tier)
_REOPENED: dict[str, Any] = {"status": "active", "valid_to": None, "evicted_at": None, "hidden": False}


def _bounded(items: tuple[T, ...], most: int) -> tuple[T, ...]:
    """The first and the latest: how it began matters more than the middle."""
    return items if len(items) <= most else items[:1] + items[1 - most :]


def _noted(memory: Memory, entry: HistoryEntry, **fields: Any) -> Memory:
    history = tuple(sorted((*memory.history, entry), key=lambda entry: entry.at))
    return memory.changed(history=_bounded(history, MAX_HISTORY), **fields)


def _timed(memory: Memory, profile: Profile) -> Memory:
    memory = memory.changed(last_accessed_at=max((memory.stated_at, *memory.recalled_at)))
    return memory.changed(expires_at=expiry(memory, profile))


def _restated(memory: Memory, at: datetime, profile: Profile) -> Memory:
    """A statement restarts the clock, and lets recall harden the memory again."""
    at = max(at, memory.stated_at)
    later_recalls = tuple(moment for moment in memory.recalled_at if moment > at)
    return _timed(memory.changed(stated_at=at, recalled_at=later_recalls), profile)


def status_at(memory: Memory, now: datetime, profile: Profile) -> Status:
    """A lapsed memory counts as evicted, swept or not."""
    end = ends_at(memory, profile)
    return "evicted" if memory.status == "active" and end and end <= now else memory.status


def last_session(memory: Memory) -> str | None:
    return next((entry.session_id for entry in reversed(memory.history) if entry.kind == "stated"), None)


def said_at(memory: Memory, until: datetime | None = None) -> datetime:
    """When it was last stated or corrected. Restoring it renews its lifetime, but is no news."""
    for entry in reversed(memory.history):
        if entry.kind in ("stated", "corrected") and not (until and entry.at > until):
            return entry.at
    return memory.created_at if memory.history or until else memory.stated_at


def rewritten_at(memory: Memory) -> datetime | None:
    """Before this, `as_it_was` may differ from the memory."""
    return next(
        (entry.at for entry in reversed(memory.history) if entry.kind in ("corrected", "restored")), None
    )


def as_it_was(memory: Memory, at: datetime) -> Memory:
    """With the words that it had then, and ended if it was waiting to be restored."""
    later = [entry for entry in memory.history if entry.at > at]
    if previous := next((entry.previous for entry in later if entry.kind == "corrected"), None):
        memory = memory.changed(fact=previous, quote=None, entities=(), event_date=None, event_span=None)
        memory = dated(memory, event_time(previous, memory.created_at))
    for before, entry in pairwise(memory.history):
        ended = entry.since or (before.at if before.kind == "evicted" else None)
        if entry.kind == "restored" and ended and ended <= at < entry.at:
            return memory.changed(valid_to=ended)
    return memory


def born(fact: Fact, statement: HistoryEntry, profile: Profile, **fields: Any) -> Memory:
    memory = Memory(
        **dict(fact),
        **fields,
        source_turn_ids=(statement.turn_id,) if statement.turn_id else (),
        session_id=statement.session_id,
        agent_id=statement.agent_id,
        created_at=statement.at,
        stated_at=statement.at,
        last_accessed_at=statement.at,
        decay_lambda=profile.first_lambda(fact),
        history=(statement,),
    )
    return memory.changed(expires_at=expiry(memory, profile))


def confirmed(memory: Memory, repeat: Memory, profile: Profile) -> Memory:
    """Saying it again never weakens a memory. Replaying a statement changes nothing."""
    statement = repeat.history[0]
    if statement in memory.history:
        return memory
    is_latest = repeat.stated_at >= memory.stated_at
    stronger = min(memory, repeat, key=lambda m: (not m.safety, _LONGEST_FIRST.index(m.tier)))
    turn_ids = tuple(dict.fromkeys(memory.source_turn_ids + repeat.source_turn_ids))
    metadata = (is_latest and repeat.metadata) or memory.metadata
    others = [*memory.other_metadata]
    others += [given for given in (memory.metadata, repeat.metadata) if given and given not in others]
    others = [given for given in others if given != metadata]
    memory = _noted(
        memory,
        statement,
        tier=stronger.tier,
        category=stronger.category,
        safety=stronger.safety,
        importance=max(memory.importance, repeat.importance),
        decay_lambda=min(memory.decay_lambda, repeat.decay_lambda),
        event_date=memory.event_date or repeat.event_date,
        event_span=None if memory.event_date or repeat.event_date else memory.event_span or repeat.event_span,
        metadata=metadata,
        other_metadata=_bounded(tuple(others), MAX_HISTORY),
        source_turn_ids=_bounded(turn_ids, MAX_SOURCE_TURNS),
        created_at=min(memory.created_at, repeat.created_at),
        **(_REOPENED if is_latest and memory.status == "evicted" else {}),
    )
    return _restated(memory, repeat.stated_at, profile)


def superseded(memory: Memory, successor: Memory, statement: HistoryEntry) -> Memory:
    entry = statement.changed(kind="superseded", reason="a newer value of the same thing was stated")
    return _noted(
        memory, entry, status="superseded", superseded_by=successor.id, valid_to=statement.at, evicted_at=None
    )


def succeeding(memory: Memory, *predecessors: Memory) -> Memory:
    return memory.changed(
        supersedes=tuple(dict.fromkeys((*memory.supersedes, *(m.id for m in predecessors))))
    )


def corrected(memory: Memory, fact: Fact, now: datetime, profile: Profile) -> Memory:
    entry = HistoryEntry(kind="corrected", at=now, reason="corrected by request", previous=memory.fact)
    same_curve = profile.first_lambda(fact) == profile.first_lambda(memory)
    decay_lambda = memory.decay_lambda if same_curve else profile.first_lambda(fact)
    return _restated(_noted(memory, entry, **dict(fact), decay_lambda=decay_lambda), now, profile)


def hardened(memory: Memory, at: datetime, profile: Profile) -> Memory:
    """A hit. The window and the count keep a chatty agent from making anything immortal."""
    window = timedelta(seconds=profile.hit_window_seconds)
    if (
        status_at(memory, at, profile) != "active"
        or len(memory.recalled_at) >= profile.max_hit_count
        or (memory.hardened_at and at - memory.hardened_at < window)
    ):
        return memory
    harder = memory.changed(
        hit_count=memory.hit_count + 1,
        decay_lambda=memory.decay_lambda * profile.hardening,
        recalled_at=(*memory.recalled_at, at),
        hardened_at=at,
    )
    return _timed(harder, profile)


def weakened(memory: Memory, now: datetime, profile: Profile) -> Memory:
    """Undo the last hardening. `hardened_at` also stops one that is still on its way."""
    memory = memory.changed(hardened_at=now)
    if not memory.recalled_at:
        return memory
    softer = memory.changed(
        hit_count=memory.hit_count - 1,
        decay_lambda=memory.decay_lambda / profile.hardening,
        recalled_at=memory.recalled_at[:-1],
    )
    return _timed(softer, profile)


def evicted(memory: Memory, reason: str, now: datetime, profile: Profile) -> Memory:
    valid_to = min(ends_at(memory, profile) or now, now)
    entry = HistoryEntry(kind="evicted", at=now, reason=reason)
    return _noted(memory, entry, status="evicted", valid_to=valid_to, evicted_at=now)


def hidden(memory: Memory, reason: str, now: datetime, profile: Profile) -> Memory:
    """Out of every answer, past ones too. A superseded version is evicted as well, so that it will be purged."""
    return (memory if memory.status == "evicted" else evicted(memory, reason, now, profile)).changed(
        hidden=True
    )


def restored(memory: Memory, now: datetime, profile: Profile) -> Memory:
    """A version that had been superseded before it was hidden goes back to being that."""
    entry = HistoryEntry(kind="restored", at=now, reason="restored by request")
    if memory.superseded_by:
        return _noted(memory, entry, status="superseded", evicted_at=None, hidden=False)
    return _restated(_noted(memory, entry.changed(since=ends_at(memory, profile)), **_REOPENED), now, profile)
