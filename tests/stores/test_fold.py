import random
from contextlib import closing

import pytest

from ebbing.agents.consolidate.pending_decision import PendingDecision
from ebbing.schemas import Memory
from ebbing.stores import Fold, Ledger


def memory(user_id, id, now):
    times = dict.fromkeys(["created_at", "stated_at", "last_accessed_at"], now)
    return Memory(id=id, user_id=user_id, fact="A fact.", source="api", decay_lambda=0, **times)


def folded(records, user_id):
    with closing(Fold()) as fold:
        for key, change in records:
            fold.add(change) if change else fold.bury(key)
        return {c.subject: c.data.seq for c in fold.changes(user_id)}, fold.marker(user_id)


def records_of(pending):
    decision = pending.decision()
    return [(c.subject, c) for c in decision.changes] + [(key, None) for key in decision.tombstones]


@pytest.mark.parametrize("seed", range(30))
def test_stale_repeats_and_compaction_never_change_the_fold(seed, clock):
    rng, ledger, live, log = random.Random(seed), Ledger(user_id="ann"), {}, []
    for step in range(1, 60):
        pending, roll = PendingDecision(ledger, clock(), "test"), rng.random()
        if roll < 0.08:
            pending.erase({"turns:0": step})
            pending.delete(live, published=True)
            live = {}
        elif roll < 0.3 and live:
            del live[key := rng.choice(list(live))]
            pending.remove("forgotten", key, "")
        else:
            key = rng.choice([*live, f"m{step}", f"m{step}"])
            pending.write("updated", memory("ann", key, clock()), "")
            live[key] = pending.seq
        ledger = pending.decision().ledger
        log += records_of(pending)
    cut = rng.randrange(len(log))
    last = {key: place for place, (key, _) in enumerate(log[:cut])}
    compacted = [r for place, r in enumerate(log[:cut]) if last[r[0]] == place and r[1]] + log[cut:]
    stale = log + rng.sample([record for record in log if record[1]], 20)
    for records in (log, compacted, stale):
        assert folded(records, "ann") == (live, ledger.erased)


def test_one_users_tombstone_leaves_anothers_imported_copy(clock):
    ann, bob = (PendingDecision(Ledger(user_id=user_id), clock(), "test") for user_id in ("ann", "bob"))
    for pending in (ann, bob):
        pending.write("added", memory(pending.user_id, "same", clock()), "")
    ann.remove("forgotten", "same", "")
    records = records_of(bob) + records_of(ann)
    assert (folded(records, "ann")[0], folded(records, "bob")[0]) == ({}, {"same": 1})
