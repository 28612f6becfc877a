"""Decides the commands that come from Ebbing itself: reinforce, sweep, re-embed and repair."""

from collections.abc import Sequence
from datetime import timedelta

from ebbing.memory import Profile, embedded_text, evicted, evictions, hardened, over_cap, purgeable
from ebbing.models import Embedder
from ebbing.schemas import REEMBEDDED, Reembed, Reinforce, Repair
from ebbing.stores import Repository

from ..ports import Outbox
from .model_waits import Embeddings
from .pending_decision import PendingDecision
from .requests import remove_with_versions

_SAME_VECTOR = 0.999
_CLOCK_SKEW = timedelta(minutes=10)


class Maintenance:
    def __init__(self, repository: Repository, outbox: Outbox, embedder: Embedder, profile: Profile) -> None:
        self._repository, self._outbox, self._embedder, self._profile = repository, outbox, embedder, profile

    async def reinforce(self, pending: PendingDecision, commands: Sequence[Reinforce]) -> None:
        pending.read(
            await self._repository.get(pending.user_id, (key for c in commands for key in c.memory_ids))
        )
        for command in commands:
            for memory_id in command.memory_ids:
                if memory := pending.known.memories.get(memory_id):
                    pending.change("reinforced", hardened(memory, command.at, self._profile), "recalled")

    async def sweep(self, pending: PendingDecision) -> None:
        """Reads only what is due, unless the user is over a cap."""
        due = await self._repository.due(pending.user_id, pending.now)
        pending.read(due)
        pending.forced = True
        if over_cap(pending.ledger.counts, self._profile):
            pending.read(await self._repository.memories(pending.user_id))
            pending.recount(pending.known.memories.values())
        for memory, reason in evictions(pending.known.memories.values(), pending.now, self._profile):
            pending.write("evicted", evicted(memory, reason, pending.now, self._profile), reason)
        for memory in due.memories.values():
            if memory.id not in pending.known.memories:
                continue  # it went with its successor
            if purgeable(memory, pending.now, self._profile):
                await remove_with_versions(pending, self._repository, memory, "purged", "past restoring")
            elif pending.known.memories.get(memory.id) is memory:
                pending.write("updated", memory, "rescheduled under the current profile")
        pending.delete(due.outcomes, published=True)
        pending.delete(due.notes, published=False)

    async def reembed(self, pending: PendingDecision, command: Reembed, embeddings: Embeddings) -> None:
        pending.read(await self._repository.get(pending.user_id, command.memory_ids))
        memories = list(pending.known.memories.values())
        for memory, vector in zip(memories, embeddings.of(memories), strict=True):
            if vector @ pending.known.vectors[memory.id] < _SAME_VECTOR:
                pending.known.vectors[memory.id] = vector
                pending.write("updated", memory, REEMBEDDED)

    async def repair(self, pending: PendingDecision, command: Repair) -> None:
        """Write again, to the store and the topic, the latest published state of each key."""
        changes = await self._outbox.published(pending.user_id, command.since - _CLOCK_SKEW)
        latest = {change.subject: change for change in sorted(changes, key=lambda change: change.data.seq)}
        erased_at = max((change.data.seq for change in changes if change.verb == "erased"), default=0)
        memories = []
        for key in command.keys:
            change = latest.get(key)
            if change is None:
                pending.delete([key], published=True)
            elif change.data.memory and change.data.seq > erased_at:
                memories.append(change.data.memory)
            elif change.data.memory_id:
                pending.remove("forgotten", key, "repair")
            elif change.data.seq >= erased_at:
                pending.repeat(change)
            else:
                pending.delete([key], published=True)
        vectors = await self._embedder.embed([embedded_text(memory) for memory in memories])
        for memory, vector in zip(memories, vectors, strict=True):
            pending.known.memories[memory.id], pending.known.vectors[memory.id] = memory, vector
            pending.write("updated", memory, "repair")
