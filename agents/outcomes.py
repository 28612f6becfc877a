"""Waits for turns to be applied."""

import asyncio
from collections.abc import Sequence

from ebbing.schemas import After, Change, TurnFailed, turn_key
from ebbing.stores import Repository

from .extract import CONFLICT


def _settles(outcome: Change, after: After) -> bool:
    """A turn that failed may have been sent again, and its old failure says nothing of the new attempt."""
    failed_at = outcome.data.origin
    if outcome.verb == "applied" or not (after.origin and failed_at and failed_at.log == after.origin.log):
        return True
    return failed_at.offset >= after.origin.offset


class Outcomes:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._watchers: dict[str, list[asyncio.Queue[Change]]] = {}

    def observe(self, change: Change) -> None:
        for queue in self._watchers.get(change.subject, ()):
            queue.put_nowait(change)

    async def wait(self, user_id: str, turns: Sequence[After]) -> int:
        """The `seq` by which all have been applied. Raises `TurnFailed` once all have ended, if one failed."""
        awaited: dict[str, list[After]] = {}
        for turn in turns:
            awaited.setdefault(turn_key(user_id, turn.session_id, turn.turn_id), []).append(turn)
        queue: asyncio.Queue[Change] = asyncio.Queue()
        for key in awaited:
            self._watchers.setdefault(key, []).append(queue)
        try:
            for outcome in (await self._repository.get(user_id, awaited)).outcomes.values():
                queue.put_nowait(outcome)
            ended: dict[str, Change] = {}
            while len(ended) < len(awaited):
                outcome = await queue.get()
                if _settles(outcome, awaited[outcome.subject][-1]):
                    ended[outcome.subject] = outcome
        finally:
            for key in awaited:
                self._watchers[key].remove(queue)
                if not self._watchers[key]:
                    del self._watchers[key]
        for key, outcome in ended.items():
            if outcome.verb == "failed":
                raise TurnFailed(f"turn {outcome.data.turn_id!r}: {outcome.data.reason}")
            if any(turn.digest not in (None, outcome.data.digest) for turn in awaited[key]):
                raise TurnFailed(f"turn {outcome.data.turn_id!r}: {CONFLICT}")
        return max(outcome.data.seq for outcome in ended.values())
