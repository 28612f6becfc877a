"""The turns that came just before, which explain pronouns and short answers."""

from collections.abc import Sequence

from cachetools import TTLCache

from ebbing.schemas import AcceptedTurn, Offsets, covers

_RECENT_TURNS = 12
_RECENT_CHARS = 2_000
_RECENT_SECONDS = 3_600
_RECENT_BYTES = 32 * 2**20


def tail_of(item: AcceptedTurn) -> AcceptedTurn:
    """As much of a turn as the next ones may lean on."""
    return AcceptedTurn(
        header=item.header.changed(metadata={}),
        turn=item.turn.changed(content=item.turn.content[-_RECENT_CHARS:], metadata={}),
    )


class RecentTurns:
    """The context of the next turn. It is in RAM only: after a restart the first turn has none."""

    def __init__(self) -> None:
        self._by_user: TTLCache[str, list[AcceptedTurn]] = TTLCache(
            _RECENT_BYTES,
            _RECENT_SECONDS,
            getsizeof=lambda turns: sum(3_000 + len(t.turn.content) for t in turns),
        )

    def before(self, batch: Sequence[AcceptedTurn], erased: Offsets) -> list[AcceptedTurn]:
        sessions = {item.header.session_id for item in batch}
        return [
            item
            for item in self._by_user.get(batch[0].header.user_id, [])
            if item.header.session_id in sessions and not covers(erased, item.header.origin)
        ]

    def add(self, batch: Sequence[AcceptedTurn]) -> None:
        user_id = batch[0].header.user_id
        latest = map(tail_of, batch[-_RECENT_TURNS:])
        self._by_user[user_id] = [*self._by_user.get(user_id, []), *latest][-_RECENT_TURNS:]

    def drop(self, user_id: str) -> None:
        self._by_user.pop(user_id, None)
