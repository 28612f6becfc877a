"""The Faust windowed table that counts hits."""

from typing import Any

from ebbing.agents import Tally

from .faust_patches import App

WINDOWS_KEPT = 2


class HitTable:
    """The window of the event in hand. Faust allows writes only from an agent's own loop."""

    def __init__(self, app: App, partitions: int, window_seconds: int) -> None:
        self._table: Any = app.Table(
            "hits",
            partitions=partitions,
            default=lambda: None,
            on_changelog_event=self._let_expire,
        )
        self._windows = self._table.tumbling(window_seconds, expires=WINDOWS_KEPT * window_seconds)

    async def _let_expire(self, event: Any) -> None:
        """Faust sets no expiry on the keys that it recovers."""
        self._table._maybe_set_key_ttl(self._table._to_key(event.key), event.message.partition)

    def get(self, owner: str, memory_id: str) -> Tally | None:
        tally: Tally | None = self._windows[owner, memory_id].current()
        return tally

    def set(self, owner: str, memory_id: str, tally: Tally) -> None:
        self._windows[owner, memory_id] = tally

    def drop(self, owner: str) -> None:
        for key in [key for key in self._table if key[0][0] == owner]:
            del self._table[key]
