"""How a turn can end, and waiting until it has."""

import asyncio
from collections.abc import Sequence

from ebbing.schemas import After, Change, Origin, TurnFailed, covers, turn_key
from ebbing.stores import Repository

CONFLICT = "this user, session and turn_id were already used for other content"
MISTAKEN = "it was taken for a repeat of a turn that was being erased: send it again"
ERASED = "the user was erased after this turn was accepted"


def settles(outcome: Change, origin: Origin | None) -> bool:
    """A turn that failed may have been sent again, and its old failure says nothing of the new attempt."""
    failed_at = outcome.data.origin
    if outcome.verb == "applied" or not (origin and failed_at and failed_at.log == origin.log):
        return True
    return failed_at.offset >= origin.offset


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
            stored = (await self._repository.get(user_id, awaited)).outcomes
            for outcome in stored.values():
                queue.put_nowait(outcome)
            erased = await self._erased(user_id, {k: v[-1] for k, v in awaited.items() if k not in stored})
            ended: dict[str, Change] = {}
            pending = awaited.keys() - erased.keys()
            while pending:
                outcome = await queue.get()
                if settles(outcome, awaited[outcome.subject][-1].origin):
                    ended[outcome.subject] = outcome
                    pending.discard(outcome.subject)
        finally:
            for key in awaited:
                self._watchers[key].remove(queue)
                if not self._watchers[key]:
                    del self._watchers[key]
        for turn in erased.values():
            raise TurnFailed(f"turn {turn.turn_id!r}: {ERASED}")
        for key, outcome in ended.items():
            if outcome.verb == "failed":
                raise TurnFailed(f"turn {outcome.data.turn_id!r}: {outcome.data.reason}")
            if any(turn.digest not in (None, outcome.data.digest) for turn in awaited[key]):
                raise TurnFailed(f"turn {outcome.data.turn_id!r}: {CONFLICT}")
        return max(outcome.data.seq for outcome in ended.values())

    async def _erased(self, user_id: str, turns: dict[str, After]) -> dict[str, After]:
        """An erase deletes outcomes too, so these turns may never get another."""
        if not any(turn.origin for turn in turns.values()):
            return {}
        marker = (await self._repository.last_decision(user_id)).ledger.erased
        return {key: turn for key, turn in turns.items() if turn.origin and covers(marker, turn.origin)}
