"""Tells a request that breaks the endpoint from an endpoint that is broken."""

from cachetools import TTLCache

_STRIKES = 8
_HEALTHY_RATIO = 4


class PoisonDetector:
    """A failure is a strike only if, since this request's last one, other requests were going through.

    So an outage, whole or partial, blames no request.
    """

    def __init__(self) -> None:
        self._answered = self._first_failures = 0
        self._records: TTLCache[str, tuple[int, int, int]] = TTLCache(4_096, 3_600)

    def answered(self) -> None:
        self._answered += 1

    def is_poison(self, request: str) -> bool:
        """Note a timeout or a server error. `request` is a hash."""
        self._first_failures += request not in self._records
        strikes, answered, failures = self._records.pop(request, (0, self._answered, self._first_failures))
        strikes += self._answered - answered > _HEALTHY_RATIO * (self._first_failures - failures)
        if strikes < _STRIKES:
            self._records[request] = strikes, self._answered, self._first_failures
        return strikes >= _STRIKES
