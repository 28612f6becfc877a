"""Decides the commands that come from Ebbing itself: reinforce, sweep and repair."""

from collections.abc import Sequence
from datetime import timedelta

from ebbing.memory import Profile, embedded_text, evicted, evictions, hardened, over_cap, purgeable
from ebbing.models import Embedder
from ebbing.schemas import Reinforce, Repair
from ebbing.stores import Repository

from .draft import Draft
from .operations import remove_with_versions
from .ports import Outbox

_CLOCK_SKEW = timedelta(minutes=10)


class Upkeep:
    def __init__(self, repository: Repository, outbox: Outbox, embedder: Embedder, profile: Profile) -> None:
        self._repository, self._outbox, self._embedder, self._profile = repository, outbox, embedder, profile

    async def reinforce(self, draft: Draft, commands: Sequence[Reinforce]) -> None:
        draft.read(await self._repository.get(draft.user_id, (key for c in commands for key in c.memory_ids)))
        for command in commands:
            for memory_id in command.memory_ids:
                if memory := draft.known.memories.get(memory_id):
                    draft.change("reinforced", hardened(memory, command.at, self._profile), "recalled")

    async def sweep(self, draft: Draft) -> None:
        """Reads only what is due, unless the user is over a cap."""
        due = await self._repository.due(draft.user_id, draft.now)
        draft.read(due)
        draft.forced = True
        if over_cap(draft.ledger.counts, self._profile):
            draft.read(await self._repository.memories(draft.user_id))
            draft.recount(draft.known.memories.values())
        for memory, reason in evictions(draft.known.memories.values(), draft.now, self._profile):
            draft.write("evicted", evicted(memory, reason, draft.now, self._profile), reason)
        for memory in due.memories.values():
            if memory.id not in draft.known.memories:
                continue  # it went with its successor
            if purgeable(memory, draft.now, self._profile):
                await remove_with_versions(draft, self._repository, memory, "purged", "past restoring")
            elif draft.known.memories.get(memory.id) is memory:
                draft.write("updated", memory, "rescheduled under the current profile")
        draft.delete(due.outcomes, published=True)
        draft.delete(due.notes, published=False)

    async def repair(self, draft: Draft, command: Repair) -> None:
        """Write again, to the store and the topic, the latest published state of each key."""
        changes = await self._outbox.published(draft.user_id, command.since - _CLOCK_SKEW)
        latest = {change.subject: change for change in sorted(changes, key=lambda change: change.data.seq)}
        erased_at = max((change.data.seq for change in changes if change.verb == "erased"), default=0)
        memories = []
        for key in command.keys:
            change = latest.get(key)
            if change is None:
                draft.delete([key], published=True)
            elif change.data.memory and change.data.seq > erased_at:
                memories.append(change.data.memory)
            elif change.data.memory_id:
                draft.remove("forgotten", key, "repair")
            elif change.data.seq >= erased_at:
                draft.repeat(change)
            else:
                draft.delete([key], published=True)
        vectors = await self._embedder.embed([embedded_text(memory) for memory in memories])
        for memory, vector in zip(memories, vectors, strict=True):
            draft.known.memories[memory.id], draft.known.vectors[memory.id] = memory, vector
            draft.write("updated", memory, "repair")
