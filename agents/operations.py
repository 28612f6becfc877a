"""Decides the requests that act on what is already stored."""

from datetime import timedelta
from functools import partial
from typing import Any

from ebbing.memory import (
    Profile,
    attribute_of,
    corrected,
    event_date,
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
)
from ebbing.stores import Note, Repository

from .deferred import Embeddings
from .draft import Draft, imported_id
from .learning import session_key


def receipt(draft: Draft, action: Action, **fields: Any) -> Receipt:
    return Receipt(action=action, user_id=draft.user_id, at=draft.now, seq=draft.seq, **fields)


def _reworded(memory: Memory, text: str, profile: Profile) -> Fact:
    """A correction keeps the tier that the memory had, unless that came of being a safety fact."""
    fact = Fact(
        fact=text,
        speaker=memory.speaker,
        entities=tuple(entity for entity in memory.entities if entity.casefold() in text.casefold()),
        event_date=event_date(text, memory.stated_at) or memory.event_date,
        **memory.model_dump(include={"category"} if memory.safety else {"category", "tier", "importance"}),
    )
    fact = settle(fact, profile)
    return fact.changed(attribute=attribute_of(fact))


def _owned_by(user_id: str, memory: Memory) -> Memory:
    own = partial(imported_id, user_id, named_user=memory.user_id)
    return memory.changed(
        user_id=user_id,
        id=own(memory.id),
        superseded_by=memory.superseded_by and own(memory.superseded_by),
        supersedes=tuple(map(own, memory.supersedes)),
    )


async def remove_with_versions(
    draft: Draft, repository: Repository, memory: Memory, verb: str, reason: str
) -> int:
    doomed, generation = {memory.id}, [memory]
    while ids := {key for newer in generation for key in newer.supersedes} - doomed:
        draft.read(await repository.get(draft.user_id, ids))
        generation = [draft.known.memories[key] for key in ids if key in draft.known.memories]
        doomed.update(older.id for older in generation)
    for key in sorted(doomed, key=lambda key: draft.known.memories[key].created_at):
        draft.remove(verb, key, reason)
    return len(doomed)


class Operations:
    def __init__(self, repository: Repository, profile: Profile, erasure_delay: timedelta) -> None:
        self._repository, self._profile, self._erasure_delay = repository, profile, erasure_delay

    async def perform(self, draft: Draft, command: Perform, embeddings: Embeddings) -> Receipt:
        """Raises `NotFound` or `Invalid` before it changes anything."""
        match request := command.request:
            case Erase():
                return await self._erase(draft, command)
            case EndSession():
                return await self._end_session(draft, request, command)
            case Correct():
                return await self._correct(draft, request, embeddings)
            case Import():
                return await self._import(draft, request, embeddings)
            case Forget():
                memory = await self._target(draft, request.memory_id)
                count = await remove_with_versions(
                    draft, self._repository, memory, "forgotten", "forgotten by request"
                )
                return receipt(
                    draft, "forgotten", id=memory.id, count=count, gone_by=draft.now + self._erasure_delay
                )
            case Restore():
                memory = await self._target(draft, request.memory_id, "evicted")
                draft.write("restored", restored(memory, draft.now, self._profile), "restored by request")
                return receipt(draft, "restored", id=memory.id)
            case Pin():
                memory = await self._target(draft, request.memory_id, "active")
                action: Action = "pinned" if request.pinned else "unpinned"
                draft.change("updated", memory.changed(pinned=request.pinned), action)
                return receipt(draft, action, id=memory.id)
            case Feedback():
                return self._feedback(draft, await self._target(draft, request.memory_id), request)
        raise Invalid(f"{request.op} is not an operation on stored memories")

    async def _target(self, draft: Draft, memory_id: str, required: str | None = None) -> Memory:
        draft.read(await self._repository.get(draft.user_id, [memory_id]))
        if not (memory := draft.known.memories.get(memory_id)):
            raise NotFound("this user has no memory with that id")
        status = status_at(memory, draft.now, self._profile)
        if required and status != required:
            raise Invalid(f"the memory is {status}, and this works only on one that is {required}")
        return memory

    async def _correct(self, draft: Draft, request: Correct, embeddings: Embeddings) -> Receipt:
        memory = await self._target(draft, request.memory_id, "active")
        fact = _reworded(memory, request.fact, self._profile)
        (draft.known.vectors[memory.id],) = embeddings.of([fact])
        draft.write("updated", corrected(memory, fact, draft.now, self._profile), "corrected")
        return receipt(draft, "corrected", id=memory.id)

    async def _import(self, draft: Draft, request: Import, embeddings: Embeddings) -> Receipt:
        vectors = embeddings.of(request.memories)
        memories = [_owned_by(draft.user_id, memory) for memory in request.memories]
        draft.read(await self._repository.get(draft.user_id, (m.id for m in (*request.memories, *memories))))
        before = len(draft.known.memories)
        for given, memory, vector in zip(request.memories, memories, vectors, strict=True):
            if given.id not in draft.known.memories and memory.id not in draft.known.memories:
                draft.known.vectors[memory.id] = vector
                draft.write("added", memory, "imported")
        return receipt(draft, "imported", count=len(draft.known.memories) - before)

    def _feedback(self, draft: Draft, memory: Memory, request: Feedback) -> Receipt:
        if request.verdict == "used":
            changed = draft.change("reinforced", hardened(memory, draft.now, self._profile), "feedback: used")
            return receipt(draft, "reinforced" if changed else "unchanged", id=memory.id)
        draft.change("updated", weakened(memory, draft.now, self._profile), "feedback: wrong")
        return receipt(draft, "weakened" if memory.recalled_at else "unchanged", id=memory.id)

    async def _end_session(self, draft: Draft, request: EndSession, command: Perform) -> Receipt:
        found = await self._repository.of_session(draft.user_id, request.session_id)
        draft.read(found)
        for memory in found.memories.values():
            draft.write(
                "evicted", evicted(memory, "session ended", draft.now, self._profile), "session ended"
            )
        draft.note(Note(key=session_key(request.session_id), at=draft.now, offsets=command.offsets))
        return receipt(draft, "ended", count=len(found.memories))

    async def _erase(self, draft: Draft, command: Perform) -> Receipt:
        kinds = await self._repository.keys(draft.user_id)
        draft.erase(command.offsets)
        for key, kind in kinds.items():
            draft.delete([key], published=kind != "note")
        count = sum(kind in ("active", "closed") for kind in kinds.values())
        return receipt(draft, "erased", count=count, gone_by=draft.now + self._erasure_delay)
