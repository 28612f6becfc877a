"""How a turn can end, and waiting until it has."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from ebbing.schemas import After, Change, Origin, TurnFailed, covers, turn_key
from ebbing.stores import Found, View

CONFLICT = "this user, session and turn_id were already used for other content"
MISTAKEN = "it was taken for a repeat of a turn that was being erased: send it again"
ERASED = "the user was erased after this turn was accepted"
_LOOK_AGAIN_SECONDS = 1


def settles(outcome: Change, origin: Origin | None) -> bool:
    """A turn that failed may have been sent again, and its old failure says nothing of the new attempt."""
    failed_at = outcome.data.origin
    if outcome.verb == "applied" or not (origin and failed_at and failed_at.log == origin.log):
        return True
    return failed_at.offset >= origin.offset


async def applied_digests(view: View, user_id: str, turn_keys: Sequence[str]) -> dict[str, str | None]:
    """The content digest of those turns that are known to have been applied."""
    outcomes = Found.of(await view.lookup(user_id, turn_keys)).outcomes
    return {key: outcome.data.digest for key, outcome in outcomes.items() if outcome.verb == "applied"}


class Outcomes:
    def __init__(self, view: View) -> None:
        self._view = view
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
            ended = await self._ended(user_id, {key: own[-1] for key, own in awaited.items()}, queue)
        finally:
            for key in awaited:
                self._watchers[key].remove(queue)
                if not self._watchers[key]:
                    del self._watchers[key]
        for key in awaited.keys() - ended.keys():
            raise TurnFailed(f"turn {awaited[key][-1].turn_id!r}: {ERASED}")
        for key, outcome in ended.items():
            if outcome.verb == "failed":
                raise TurnFailed(f"turn {outcome.data.turn_id!r}: {outcome.data.reason}")
            if any(turn.digest not in (None, outcome.data.digest) for turn in awaited[key]):
                raise TurnFailed(f"turn {outcome.data.turn_id!r}: {CONFLICT}")
        return max(outcome.data.seq for outcome in ended.values())

    async def _ended(
        self, user_id: str, waiting: dict[str, After], queue: asyncio.Queue[Change]
    ) -> dict[str, Change]:
        """The store is asked again while no event comes, since its first answer may have been behind."""
        ended: dict[str, Change] = {}
        while waiting:
            stored = Found.of(await self._view.lookup(user_id, list(waiting))).outcomes
            for outcome in stored.values():
                queue.put_nowait(outcome)
            # An erase deletes outcomes too, so these turns may never get another.
            marker = (await self._view.ledger(user_id)).erased
            waiting = {
                k: t for k, t in waiting.items() if k in stored or not (t.origin and covers(marker, t.origin))
            }
            with suppress(TimeoutError):
                while waiting:
                    outcome = (
                        await asyncio.wait_for(queue.get(), _LOOK_AGAIN_SECONDS)
                        if queue.empty()
                        else queue.get_nowait()
                    )
                    if (turn := waiting.get(outcome.subject)) and settles(outcome, turn.origin):
                        ended[outcome.subject] = outcome
                        del waiting[outcome.subject]
        return ended
