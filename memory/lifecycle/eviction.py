"""What is due to go, and why."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime

from ebbing.schemas import Memory

from ..profile import Profile
from .forgetting_curve import DAY, ends_at, retention
from .transitions import status_at


def evictable(memory: Memory) -> bool:
    return memory.status == "active" and not (memory.safety or memory.pinned)


def due_at(memory: Memory, profile: Profile) -> datetime | None:
    """When a sweep must next look at it. A superseded memory goes with its successor."""
    if memory.evicted_at:
        return memory.evicted_at + profile.restore_days * DAY
    return ends_at(memory, profile) if memory.status == "active" else None


def over_cap(counts: Mapping[str, int], profile: Profile) -> bool:
    """`counts` holds the evictable memories of each category."""
    return sum(counts.values()) > profile.cap or any(
        rule.cap and counts.get(name, 0) > rule.cap for name, rule in profile.categories.items()
    )


def _lapse_reason(memory: Memory, profile: Profile) -> str:
    return "lifetime over" if ends_at(memory, profile) == memory.expires_at else "faded"


def _keep_order(memory: Memory, now: datetime) -> tuple[int, float, datetime, int]:
    if memory.tier == "session":
        return 0, 0.0, memory.stated_at, memory.seq
    strength = memory.importance * retention(memory, now)
    return 2 if memory.tier == "immutable" else 1, strength, memory.stated_at, memory.seq


def evictions(memories: Iterable[Memory], now: datetime, profile: Profile) -> list[tuple[Memory, str]]:
    """The lapsed, and then whatever of the rest does not fit under the caps."""
    going: list[tuple[Memory, str]] = []
    kept: Counter[str] = Counter()
    for memory in sorted(filter(evictable, memories), key=lambda m: _keep_order(m, now), reverse=True):
        category = profile.categories.get(memory.category)
        if status_at(memory, now, profile) == "evicted":
            going.append((memory, _lapse_reason(memory, profile)))
        elif category and category.cap and kept[memory.category] >= category.cap:
            going.append((memory, "over the category's cap"))
        elif kept.total() >= profile.cap:
            going.append((memory, "over the cap"))
        else:
            kept[memory.category] += 1
    return going[::-1]


def purgeable(memory: Memory, now: datetime, profile: Profile) -> bool:
    due = due_at(memory, profile)
    return memory.status == "evicted" and due is not None and due <= now
