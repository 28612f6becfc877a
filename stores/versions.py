"""Why a late write is harmless, and how a reader knows that a store is behind.

A row in Weaviate is one version of a key, and is never changed. Of the versions between the ledger's floor and its
ceiling, the highest wins. The ledger comes from the log, and holds a checksum of the winners: any rows that give
that checksum are the user's true state, wherever they were read.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import reduce
from operator import xor
from typing import get_args

from ebbing.schemas import Unavailable, digest

from .records import Family, Kind, Ledger
from .rows import FAMILY, Row

FAMILIES: tuple[Family, ...] = get_args(Family)
_CHECKSUM_BITS = 2**63 - 1


class Behind(Unavailable):
    def __init__(self, message: str = "the store is behind the log, and is being brought up to date") -> None:
        super().__init__(message)


def identified(row: Row) -> Row:
    return row._replace(id=int(digest(row.user_id, row.key, row.version, row.gone), 16))


def ceiling(ledger: Ledger, family: Family) -> int:
    return ledger.number if family == "note" else ledger.seq


def marker(ledger: Ledger, key: str, kind: Kind) -> Row:
    """It outranks every version of the key so far, and none to come."""
    return identified(Row(ledger.user_id, key, kind, "", ceiling(ledger, FAMILY[kind]), gone=True))


def winners(ledger: Ledger, rows: Iterable[Row]) -> dict[str, Row]:
    """Markers included. Of two copies of a version, the later in `rows` is taken."""
    bounds = {
        kind: (ledger.floors.get(family, 0), ceiling(ledger, family)) for kind, family in FAMILY.items()
    }
    best: dict[str, Row] = {}
    for row in rows:
        floor, top = bounds[row.kind]
        rival = best.get(row.key)
        if floor < row.version <= top and (
            not rival or (row.version, row.gone) >= (rival.version, rival.gone)
        ):
            best[row.key] = row
    return best


def alive(ledger: Ledger, rows: Iterable[Row]) -> list[Row]:
    return [row for row in winners(ledger, rows).values() if not row.gone]


def checksum(rows: Iterable[Row], family: Family) -> int:
    return reduce(xor, (row.id for row in rows if FAMILY[row.kind] == family), 0) & _CHECKSUM_BITS


def matches(ledger: Ledger, live: Collection[Row], families: Iterable[Family] = FAMILIES) -> bool:
    return all(checksum(live, family) == ledger.checksums.get(family, 0) for family in families)


def size(ledger: Ledger, families: Collection[Family] = FAMILIES) -> int:
    return sum(count for kind, count in ledger.sizes.items() if FAMILY[kind] in families)


def earliest_due(rows: Iterable[Row], *others: float | None) -> float | None:
    return min((due for due in (*others, *(row.due for row in rows)) if due is not None), default=None)


def exchanged(ledger: Ledger, old: Collection[Row], new: Collection[Row]) -> Ledger:
    """The ledger once `new` rows have taken the place of `old` ones."""
    both, sizes = [*old, *new], Counter(ledger.sizes)
    sizes.update(row.kind for row in new)
    sizes.subtract(row.kind for row in old)
    sums = {family: ledger.checksums.get(family, 0) ^ checksum(both, family) for family in FAMILIES}
    return ledger.changed(
        checksums={family: value for family, value in sums.items() if value},
        sizes=dict(+sizes),
        due=earliest_due(new, ledger.due),
    )


def tightened(ledger: Ledger, live: Collection[Row]) -> Ledger:
    """Each floor just under the oldest live row. After an erase the floors alone outrank all that was written."""
    floors = {family: ceiling(ledger, family) for family in FAMILIES}
    for row in live:
        floors[FAMILY[row.kind]] = min(floors[FAMILY[row.kind]], row.version - 1)
    return ledger.changed(floors=floors, due=earliest_due(live))


def vouching_for(ledger: Ledger, live: Collection[Row]) -> Ledger:
    return tightened(exchanged(ledger.changed(checksums={}, sizes={}), [], live), live)
