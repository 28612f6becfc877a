"""The reinforce agent: counts hits, and asks for one hardening per memory per window."""

from typing import Protocol, TypedDict

from ebbing.schemas import Hit, Reinforce, digest, hits_owner

_REMEMBERED_REQUESTS = 100


class Tally(TypedDict):
    """A memory's hits in one window. It holds ids only, since copies linger in the table's changelog."""

    count: int
    first: int
    last: int
    """The offsets of the first and the last hit counted."""
    requests: list[str]


class Window(Protocol):
    """The window of the hit being counted. `owner` is a hash of the user."""

    def get(self, owner: str, memory_id: str) -> Tally | None: ...

    def set(self, owner: str, memory_id: str, tally: Tally) -> None: ...

    def drop(self, owner: str) -> None:
        """Remove the owner's tallies from every window."""


def count(window: Window, hit: Hit, offset: int) -> Reinforce | None:
    """The offset catches a replay, and the request id a query that was answered twice."""
    owner, request = hits_owner(hit.user_id), digest(hit.request_id)[:10]
    if hit.erased:
        window.drop(owner)
    firsts = []
    for memory_id in hit.memory_ids:
        tally = window.get(owner, memory_id) or Tally(count=0, first=offset, last=-1, requests=[])
        if offset > tally["last"] and request not in tally["requests"]:
            requests = [*tally["requests"], request][-_REMEMBERED_REQUESTS:]
            counted = Tally(count=tally["count"] + 1, first=tally["first"], last=offset, requests=requests)
            window.set(owner, memory_id, counted)
        # A replayed first hit asks again, in case the first asking was lost. Consolidate takes only one.
        if tally["first"] == offset:
            firsts.append(memory_id)
    return Reinforce(user_id=hit.user_id, memory_ids=tuple(firsts), at=hit.at) if firsts else None
