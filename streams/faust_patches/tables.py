"""A windowed Faust table that its owner fills from the changelog."""

import asyncio
import time
from collections.abc import Container
from contextlib import suppress
from typing import Any

import faust
from pydantic_core import from_json

_KEYS_AT_ONCE = 500


class RestorableTable(faust.Table[Any, Any]):
    """What is loaded or dropped here is not written to the changelog."""

    window: Any
    data: Any

    @property
    def kept_since(self) -> float:
        """The start of the oldest window that has not expired."""
        return float(self.window.current(time.time() - self.window.expires)[0])

    async def load(self, partition: int, latest: dict[bytes, bytes | None]) -> None:
        """Apply changelog records, apart from those of expired windows and those that are not ours."""
        since = self.kept_since
        for number, (raw_key, value) in enumerate(latest.items()):
            if not number % _KEYS_AT_ONCE:
                await asyncio.sleep(0)
            with suppress(ValueError, TypeError):
                _, (start, _) = key = self._to_key(from_json(raw_key))
                if not value:
                    self.data.pop(key, None)
                    self._maybe_del_key_ttl(key, partition)
                elif start >= since:
                    self.data[key] = from_json(value)
                    self._maybe_set_key_ttl(key, partition)

    def keep_only(self, partitions: Container[int]) -> None:
        for (partition, _), keys in self._partition_timestamp_keys.items():
            while keys and partition not in partitions:
                self.data.pop(keys.pop(), None)

    def _maybe_set_key_ttl(self, key: Any, partition: int) -> None:
        """Faust notes the window again at every write, and blocks the loop to go through them when it expires."""
        if (keys := self._partition_timestamp_keys.get((partition, key[1][1]))) is None:
            super()._maybe_set_key_ttl(key, partition)
        else:
            keys.add(key)
