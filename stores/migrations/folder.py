"""Brings a data folder of format 1 to the present format."""

from datetime import datetime

from ebbing.memory import embedded_text
from ebbing.models import Embedder
from ebbing.schemas import Change, Record

from ..database import Database
from ..records import FORMAT_VERSION, Decision, Ledger, Note
from ..sqlite import SQLiteStore


class FormerDecision(Record):
    ledger: Ledger
    at: datetime | None = None
    """Set until it has been carried out."""
    changes: tuple[Change, ...] = ()
    notes: tuple[Note, ...] = ()
    deleted: tuple[str, ...] = ()
    tombstones: tuple[str, ...] = ()


async def upgrade_folder(database: Database, store: SQLiteStore, embedder: Embedder, now: datetime) -> None:
    """One transaction. Unfinished decisions are carried out, and each user's last becomes their ledger."""
    if not (meta := store.meta) or meta.format == FORMAT_VERSION:
        return
    last = "SELECT body, max(position) FROM rows WHERE kind = 'ledger' GROUP BY user_id"
    decisions = []
    for body, _ in database.query(last):
        former = FormerDecision.model_validate_json(body)
        texts = {c.subject: embedded_text(c.data.memory) for c in former.changes if c.data.memory}
        vectors = zip(texts, await embedder.embed([*texts.values()]) if texts else (), strict=True)
        fields = {"at": former.at or now, "vectors": {key: vector.tobytes() for key, vector in vectors}}
        decisions.append(Decision(**dict(former) | fields))
    with database.transaction(sync=True):
        database.query("DELETE FROM rows WHERE kind IN ('ledger', 'spent')")
        database.query("DROP INDEX IF EXISTS rows_by_due")
        database.query("UPDATE rows SET position = json_extract(body, '$.seq') WHERE vector IS NOT NULL")
        for decision in decisions:
            store.write(decision)
        store.describe(meta.changed(format=FORMAT_VERSION))
