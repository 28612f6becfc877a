"""Decides the requests that act on what is already stored."""

from datetime import timedelta
from functools import partial
from typing import Any

from ebbing.memory import (
    DANGER,
    Profile,
    attribute_of,
    corrected,
    dated,
    event_time,
    evicted,
    hardened,
    restored,
    settle,
    status_at,
    weakened,
)
from ebbing.schemas import (
    Action,
    Correct,
    EndSession,
    Erase,
    Fact,
    Feedback,
    Forget,
    Import,
    Invalid,
    Memory,
    NotFound,
    Perform,
    Pin,
    Receipt,
    Restore,
    covers,
)
from ebbing.stores import Note, Repository

from .learning import session_key
from .model_waits import Embeddings
from .pending_decision import PendingDecision, imported_id

MOST_SPARED = 10_000
"""Their origins must fit in one record."""


def receipt(pending: PendingDecision, action: Action, **fields: Any) -> Receipt:
    return Receipt(action=action, user_id=pending.user_id, at=pending.now, seq=pending.seq, **fields)


def _reworded(memory: Memory, text: str, danger: str | None, profile: Profile) -> Fact:
    """A correction keeps the memory's labels, unless it makes or unmakes an allergy.

    `danger` is the category of a text that names one.
    """
    labels = memory.model_dump(
        include={"category", "tier", "importance", "speaker", "role", "event_date", "event_span"}
    )
    entities = tuple(entity for entity in memory.entities if entity.casefold() in text.casefold())
    fact = dated(Fact(fact=text, entities=entities, **labels), event_time(text, memory.stated_at))
    if danger and (danger != "health" or memory.category == "allergy"):
        fact = fact.changed(category=danger, tier="long")
    elif memory.category == "allergy" and DANGER.search(memory.fact):
        fact = fact.changed(category="other", tier="long", importance=0.5)
    fact = settle(fact, profile)
    return fact.changed(attribute=attribute_of(fact))


def _owned_by(user_id: str, memory: Memory) -> Memory:
    own = partial(imported_id, user_id, named_user=memory.user_id)
    return memory.changed(
        user_id=user_id,
        id=own(memory.id),
        superseded_by=memory.superseded_by and own(memory.superseded_by),
        supersedes=tuple(map(own, memory.supersedes)),
        outdates=tuple(map(own, memory.outdates)),
    )


async def with_versions(pending: PendingDecision, repository: Repository, memory: Memory) -> list[Memory]:
    """The memory and all that it superseded, oldest first."""
    found, generation = {memory.id: memory}, [memory]
    while ids := {key for newer in generation for key in newer.supersedes} - found.keys():
        pending.read(await repository.get(ids))
        generation = [pending.known.memories[key] for key in ids if key in pending.known.memories]
        found |= {older.id: older for older in generation}
    return sorted(found.values(), key=lambda version: version.created_at)


async def remove_with_versions(
    pending: PendingDecision, repository: Repository, memory: Memory, verb: str, reason: str
) -> int:
    doomed = await with_versions(pending, repository, memory)
    for version in doomed:
        pending.remove(verb, version.id, reason)
    return len(doomed)


class Requests:
    def __init__(self, repository: Repository, profile: Profile, erasure_delay: timedelta) -> None:
        self._repository, self._profile, self._erasure_delay = repository, profile, erasure_delay

    async def perform(
        self, pending: PendingDecision, command: Perform, embeddings: Embeddings, danger: str | None
    ) -> Receipt:
        """Raises `NotFound` or `Invalid` before it changes anything."""
        match request := command.request:
            case Erase():
                return await self._erase(pending, command)
            case EndSession():
                return await self._end_session(pending, request, command)
            case Correct():
                return await self._correct(pending, request, embeddings, danger)
            case Import():
                return await self._import(pending, request, embeddings)
            case Forget():
                memory = await self._target(pending, request.memory_id)
                count = await remove_with_versions(
                    pending, self._repository, memory, "forgotten", "forgotten by request"
                )
                return receipt(
                    pending, "forgotten", id=memory.id, count=count, gone_by=pending.now + self._erasure_delay
                )
            case Restore():
                memory = await self._target(pending, request.memory_id, "evicted")
                for version in await with_versions(pending, self._repository, memory):
                    if version is memory or version.hidden:
                        pending.write(
                            "restored", restored(version, pending.now, self._profile), "restored by request"
                        )
                return receipt(pending, "restored", id=memory.id)
            case Pin():
                memory = await self._target(pending, request.memory_id, "active")
                action: Action = "pinned" if request.pinned else "unpinned"
                pending.change("updated", memory.changed(pinned=request.pinned), action)
                return receipt(pending, action, id=memory.id)
            case Feedback():
                return self._feedback(pending, await self._target(pending, request.memory_id), request)
        raise Invalid(f"{request.op} is not an operation on stored memories")

    async def _target(self, pending: PendingDecision, memory_id: str, required: str | None = None) -> Memory:
        pending.read(await self._repository.get([memory_id]))
        if not (memory := pending.known.memories.get(memory_id)):
            raise NotFound("this user has no memory with that id")
        status = status_at(memory, pending.now, self._profile)
        if required and status != required:
            raise Invalid(f"the memory is {status}, and this works only on one that is {required}")
        return memory

    async def _correct(
        self, pending: PendingDecision, request: Correct, embeddings: Embeddings, danger: str | None
    ) -> Receipt:
        memory = await self._target(pending, request.memory_id, "active")
        fact = _reworded(memory, request.fact, danger, self._profile)
        (pending.known.vectors[memory.id],) = embeddings.of([fact])
        pending.write("updated", corrected(memory, fact, pending.now, self._profile), "corrected")
        return receipt(pending, "corrected", id=memory.id)

    async def _import(self, pending: PendingDecision, request: Import, embeddings: Embeddings) -> Receipt:
        vectors = embeddings.of(request.memories)
        memories = [_owned_by(pending.user_id, memory) for memory in request.memories]
        pending.read(await self._repository.get(m.id for m in (*request.memories, *memories)))
        before = len(pending.known.memories)
        for given, memory, vector in zip(request.memories, memories, vectors, strict=True):
            if given.id not in pending.known.memories and memory.id not in pending.known.memories:
                pending.known.vectors[memory.id] = vector
                pending.write("added", memory, "imported")
        return receipt(pending, "imported", count=len(pending.known.memories) - before)

    def _feedback(self, pending: PendingDecision, memory: Memory, request: Feedback) -> Receipt:
        if request.verdict == "used":
            changed = pending.change(
                "reinforced", hardened(memory, pending.now, self._profile), "feedback: used"
            )
            return receipt(pending, "reinforced" if changed else "unchanged", id=memory.id)
        pending.change("updated", weakened(memory, pending.now, self._profile), "feedback: wrong")
        return receipt(pending, "weakened" if memory.recalled_at else "unchanged", id=memory.id)

    async def _end_session(self, pending: PendingDecision, request: EndSession, command: Perform) -> Receipt:
        found = await self._repository.of_session(request.session_id)
        pending.read(found)
        for memory in found.memories.values():
            pending.write(
                "evicted", evicted(memory, "session ended", pending.now, self._profile), "session ended"
            )
        pending.note(Note(key=session_key(request.session_id), at=pending.now, offsets=command.offsets))
        return receipt(pending, "ended", count=len(found.memories))

    async def _erase(self, pending: PendingDecision, command: Perform) -> Receipt:
        kinds = await self._repository.keys()
        origins = [outcome.data.origin for outcome in (await self._repository.outcomes()).outcomes.values()]
        pending.erase(command.offsets)
        # Of a topic that the marker does not name, nothing says that a turn came later.
        measured = (origin for origin in origins if origin and origin.log in command.offsets)
        pending.spared = tuple(origin for origin in measured if not covers(pending.ledger.erased, origin))[
            :MOST_SPARED
        ]
        for key, kind in kinds.items():
            pending.delete([key], published=kind != "note")
        count = sum(kind in ("active", "closed") for kind in kinds.values())
        return receipt(pending, "erased", count=count, gone_by=pending.now + self._erasure_delay)
