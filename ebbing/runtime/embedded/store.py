"""The embedded commit: a decision's rows, its events and its effect on the inbox, in one transaction."""

from collections.abc import Callable

from ebbing.schemas import Change
from ebbing.stores import Database, Decision, Filing, SQLiteStore

from .inbox import Inbox, origin_at
from .logs import Logs


class LocalStore(SQLiteStore):
    def __init__(self, database: Database, filing: Filing, inbox: Inbox, logs: Logs) -> None:
        super().__init__(database, filing)
        self._inbox, self._logs = inbox, logs
        self.observers: list[Callable[[Change], None]] = []

    def write(self, decision: Decision) -> None:
        user_id = decision.ledger.user_id
        with self._db.transaction():
            super().write(decision)
            self._logs.append(user_id, decision.changes)
            if decision.erases:
                self._inbox.redact(user_id, decision.ledger.erased.get(origin_at(0).log, 0))

    async def commit(self, decision: Decision) -> bool:
        await super().commit(decision)
        for change in decision.changes:
            for observe in self.observers:
                observe(change)
        if any(change.verb in ("erased", "forgotten") for change in decision.changes):
            self._db.checkpoint()
        return True
