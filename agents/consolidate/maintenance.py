"""Decides the commands that come from Ebbing itself: reinforce, sweep and re-embed."""

from collections.abc import Sequence

from ebbing.memory import Profile, evicted, evictions, hardened, over_cap, purgeable
from ebbing.schemas import REEMBEDDED, Reembed, Reinforce
from ebbing.stores import Repository

from .model_waits import Embeddings
from .pending_decision import PendingDecision
from .requests import remove_with_versions

_SAME_VECTOR = 0.999


class Maintenance:
    def __init__(self, repository: Repository, profile: Profile) -> None:
        self._repository, self._profile = repository, profile

    async def reinforce(self, pending: PendingDecision, commands: Sequence[Reinforce]) -> None:
        pending.read(await self._repository.get(key for c in commands for key in c.memory_ids))
        for command in commands:
            for memory_id in command.memory_ids:
                if memory := pending.known.memories.get(memory_id):
                    pending.change("reinforced", hardened(memory, command.at, self._profile), "recalled")

    async def sweep(self, pending: PendingDecision) -> None:
        """Reads only what is due, unless the user is over a cap."""
        due = await self._repository.due(pending.now)
        pending.read(due)
        pending.forced = True
        if over_cap(pending.ledger.counts, self._profile):
            pending.read(await self._repository.memories())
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
        pending.read(await self._repository.get(command.memory_ids))
        memories = list(pending.known.memories.values())
        for memory, vector in zip(memories, embeddings.of(memories), strict=True):
            if vector @ pending.known.vectors[memory.id] < _SAME_VECTOR:
                pending.known.vectors[memory.id] = vector
                pending.write("updated", memory, REEMBEDDED)
