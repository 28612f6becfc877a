"""The forgetting curve, and when a memory is valid."""

import math
from datetime import UTC, date, datetime, time, timedelta

from ebbing.schemas import Memory

from ..profile import Profile

DAY = timedelta(days=1)
_LONGEST_FADE_DAYS = 100_000
_DATE_ENDS_EVERYWHERE = timedelta(hours=36)


def retention(memory: Memory, now: datetime) -> float:
    return math.exp(-memory.decay_lambda * max((now - memory.last_accessed_at) / DAY, 0))


def _outliving_plan(memory: Memory, end: datetime) -> datetime:
    if not (days := memory.event_days) or days[1] <= memory.created_at.date():
        return end
    day = min(days[1], date.max - 2 * DAY)
    return max(end, datetime.combine(day, time(), UTC) + _DATE_ENDS_EVERYWHERE)


def expiry(memory: Memory, profile: Profile) -> datetime | None:
    """The end of its lifetime. Recall renews a long or a short lifetime, but not a session's."""
    lifetime = profile.lifetime(memory)
    if lifetime is None:
        return None
    start = memory.stated_at if memory.tier == "session" else memory.last_accessed_at
    return _outliving_plan(memory, start + lifetime)


def fades_at(memory: Memory, profile: Profile) -> datetime | None:
    """When a memory that was never recalled falls below the profile's threshold."""
    if memory.hit_count or not memory.decay_lambda:
        return None
    days = min(-math.log(profile.faded_below) / memory.decay_lambda, _LONGEST_FADE_DAYS)
    return _outliving_plan(memory, memory.last_accessed_at + days * DAY)


def ends_at(memory: Memory, profile: Profile) -> datetime | None:
    """When it stopped being valid, or will if it is left alone. Sweeping does not move this."""
    ends = [memory.valid_to]
    if not (memory.safety or memory.pinned):
        ends += [memory.expires_at, fades_at(memory, profile)]
    return min(filter(None, ends), default=None)


def valid_at(memory: Memory, moment: datetime, profile: Profile) -> bool:
    end = ends_at(memory, profile)
    return not memory.hidden and memory.created_at <= moment and (end is None or moment < end)
