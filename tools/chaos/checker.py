"""Checks the promises against what the run left behind."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ebbing.schemas import Change, DeadLetter, Memory

from .workload import Workload

PROMISES = (
    "turns lost",
    "turns applied twice",
    "turns back after an erase",
    "hits counted twice",
    "seqs with two meanings",
    "memories that differ between changes and the store",
    "memories that differ between recall and the store",
    "users whose rows stay behind the log",
)


@dataclass
class Evidence:
    changes: list[Change]
    dead_letters: list[DeadLetter]
    stored: dict[str, Memory]
    served: dict[str, Memory]
    behind: int
    hits: dict[str, int]
    """The table's count for each user's anchor."""
    hits_sent: dict[str, int] | None
    """The distinct request ids on the `hits` topic, where there is one."""


def fold(changes: Iterable[Change]) -> dict[str, Memory]:
    """As an auditor would: in the order read, and only ever a higher `seq`."""
    seqs: Counter[str] = Counter()
    users: dict[str, dict[str, Memory]] = defaultdict(dict)
    for change in changes:
        data = change.data
        if data.seq > seqs[data.user_id]:
            seqs[data.user_id] = data.seq
            if change.verb == "erased":
                users[data.user_id].clear()
            elif data.memory:
                users[data.user_id][data.memory.id] = data.memory
            elif data.memory_id:
                users[data.user_id].pop(data.memory_id, None)
    return {key: memory for memories in users.values() for key, memory in memories.items()}


def _differing(one: dict[str, Memory], other: dict[str, Memory]) -> int:
    return sum(one.get(key) != other.get(key) for key in one.keys() | other.keys())


def _check_turns(workload: Workload, evidence: Evidence, faults: Counter[str]) -> None:
    applied: dict[str | None, set[str]] = defaultdict(set)
    for change in evidence.changes:
        if change.verb == "applied":
            applied[change.data.turn_id].add(change.id)
    failed = {change.data.turn_id: change.data for change in evidence.changes if change.verb == "failed"}
    set_aside = {letter.origin for letter in evidence.dead_letters}
    cited = Counter(turn_id for memory in evidence.stored.values() for turn_id in memory.source_turn_ids)
    for number, turn in enumerate(workload.turns):
        times, memories = len(applied[turn.turn_id]), cited[str(turn.turn_id)]
        faults["turns applied twice"] += memories > 1
        if number < workload.erased_after.get(turn.user_id, 0):
            faults["turns back after an erase"] += memories > 0
        elif number < workload.returned_after.get(turn.user_id, 0):
            faults["turns lost"] += not times and turn.turn_id not in failed
        elif times:
            faults["turns applied twice"] += times > 1
            faults["turns lost"] += turn.content.endswith(".") and not memories
        else:
            faults["turns lost"] += turn.turn_id not in failed or failed[turn.turn_id].origin not in set_aside


def check(workload: Workload, evidence: Evidence) -> dict[str, int]:
    """How often each promise was broken."""
    faults: Counter[str] = Counter()
    _check_turns(workload, evidence, faults)
    for user, anchor in workload.anchors.items():
        counted, sent = evidence.hits[user], evidence.hits_sent
        most = len(workload.asked[user]) if sent is None else sent.get(user, 0)
        faults["hits counted twice"] += max(counted - most, 0) + max(evidence.stored[anchor].hit_count - 1, 0)
    meanings = Counter(
        key[:2] for key in {(c.data.user_id, c.data.seq, c.model_dump_json()) for c in evidence.changes}
    )
    faults["seqs with two meanings"] = sum(count > 1 for count in meanings.values())
    faults["memories that differ between changes and the store"] = _differing(
        fold(evidence.changes), evidence.stored
    )
    faults["memories that differ between recall and the store"] = _differing(evidence.served, evidence.stored)
    faults["users whose rows stay behind the log"] = evidence.behind
    return {promise: faults[promise] for promise in PROMISES}
