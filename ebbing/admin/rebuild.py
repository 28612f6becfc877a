"""`ebbing rebuild`. The order of the steps is what makes it safe to interrupt.

1. Fold the whole of `changes`, so that nothing is dropped before all has been read.
2. If the store is in use, check that the fold accounts for every row. Copy the notes, which no topic holds,
   to a second collection, and mark the store as not ready.
3. Drop the collection and write it anew. Workers refuse it meanwhile, and another run starts here.
4. Mark it ready, and only then drop the second collection.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, closing, suppress

from ebbing.agents import session_key, wall_clock
from ebbing.memory import embedded_text
from ebbing.models import Vectors
from ebbing.schemas import (
    Change,
    Command,
    EndSession,
    Fault,
    Invalid,
    Memory,
    Misconfigured,
    NotFound,
    Origin,
    Perform,
    Reply,
    covers,
    decode,
)
from ebbing.stores import Decision, Meta, Note, Row, SQLiteStore, meta_row, read_meta, write_meta
from ebbing.streams import Reader, committed_offsets, dead_letters, group_sizes

from ..existing_store import existing_database
from ..runtime.cluster.worker import ROLES
from ..settings import Settings
from ..wiring import Wiring, weaviate_store
from .fold import Fold
from .refill import Refiller

Progress = Callable[[Iterable[str], int], Iterable[str]]
log = logging.getLogger("ebbing")
_NOTES_AT_ONCE = 500
_ANSWER_LOST = Reply(
    error=Fault.of(NotFound("this request was applied, but its answer was lost with the store"))
)


async def rebuild(
    settings: Settings, *, replace: bool = False, progress: Progress = lambda users, total: users
) -> Counter[str]:
    """Returns how many of each thing were written."""
    async with AsyncExitStack() as stack:
        if not settings.kafka:
            return await _reembed(settings, stack, replace)
        return await _Rebuild(settings, stack).run(replace, progress)


async def _reembed(settings: Settings, stack: AsyncExitStack, replace: bool) -> Counter[str]:
    if not replace:
        raise Misconfigured(
            "a data folder has no topic to be rebuilt from; `--replace` re-embeds it in place"
        )
    store = SQLiteStore(existing_database(settings, stack))
    embedder = Wiring(settings, stack, wall_clock).embedder
    meta = await read_meta(store) or Meta(embedder=embedder.name)
    await embedder.check()

    async def embed(bodies: list[str]) -> Vectors:
        return await embedder.embed([embedded_text(Memory.model_validate_json(body)) for body in bodies])

    return Counter(memories=await store.reembed(embed, meta_row(meta.changed(embedder=embedder.name))))


def _seq_if_restorable(row: Row, fold: Fold) -> int:
    """Raises unless the topic can bring this row back."""
    if row.kind == "ledger":
        decision = Decision.model_validate_json(row.body)
        if decision.at:
            raise Misconfigured(
                "a decision in the store may not have been published: run `ebbing worker` with the store's own "
                "embedding model for two minutes, stop it with SIGTERM, and try again. Nothing was dropped"
            )
        seq, marker = decision.ledger.seq, fold.marker(row.user_id)
        restorable = all(offset <= marker.get(name, 0) for name, offset in decision.ledger.erased.items())
    else:
        is_outcome = row.kind == "outcome"
        seq = (
            Change.model_validate_json(row.body).data if is_outcome else Memory.model_validate_json(row.body)
        ).seq
        restorable = fold.accounts_for(row.user_id, row.key, seq)
    if not restorable:
        raise Misconfigured(
            f"the changes topic has lost records: it cannot rebuild the {row.kind} row {row.key}. Nothing was dropped"
        )
    return seq


class _Rebuild:
    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self._connection, self._topics, self._stack = settings.connection, settings.topics, stack
        self._wiring = Wiring(settings, stack, wall_clock)
        self._store, self._carried = weaviate_store(settings), weaviate_store(settings, "_carried")
        stack.push_async_callback(self._store.close)
        stack.push_async_callback(self._carried.close)
        self._fold = stack.enter_context(closing(Fold()))

    async def run(self, replace: bool, progress: Progress) -> Counter[str]:
        embedder, fold = self._wiring.embedder, self._fold
        await embedder.check()
        reader = await self._stack.enter_async_context(Reader(self._connection))
        ends = await reader.end_offsets(self._topics["changes"])
        await self._require_no_workers()
        await self._store.open()
        old = await read_meta(self._store)
        in_use = (not old or old.ready) and await self._holds_rows()
        if in_use and not replace:
            raise Misconfigured(
                "the store is not empty: `ebbing rebuild --replace` drops it and writes it anew"
            )
        await self._read_changes(reader)
        # Each step of a user's `seq` took a record, so none is above the sum of the end offsets.
        floor = max(sum(ends.values()), fold.highest_seq(), old.seq_floor if old else 0)
        meta = Meta(embedder=embedder.name, ready=False, seq_floor=floor)
        if in_use:
            await self._carry_over(meta)
        meta = await self._read_notes(reader, meta)
        await self._require_no_workers()
        if await reader.end_offsets(self._topics["changes"]) != ends:
            raise Misconfigured("a worker ran meanwhile: stop it and try again. Nothing was dropped")
        await write_meta(self._store, meta)
        await self._store.clear()
        await write_meta(self._store, meta)
        refiller = Refiller(
            fold, self._wiring.repository(self._store, meta), embedder, meta.seq_floor, wall_clock()
        )
        await refiller.refill(progress(fold.users(), fold.user_count()))
        await write_meta(self._store, meta.changed(ready=True))
        await self._carried.drop()
        return refiller.written

    async def _require_no_workers(self) -> None:
        """Not only writers: recall would cache half a user, and extract would miss an erase marker."""
        sizes = await group_sizes(self._connection, [self._topics[role] for role in ROLES])
        if alive := [role for role in ROLES if sizes[self._topics[role]]]:
            raise Misconfigured(
                f"workers are running ({', '.join(alive)}): stop them first. One that was killed counts for 10 s more"
            )

    async def _holds_rows(self) -> bool:
        async for row in self._store.everything():
            if row.kind != "meta":
                return True
        return False

    async def _read_changes(self, reader: Reader) -> None:
        topic = self._topics["changes"]
        if cut := await reader.truncated(topic):
            log.warning(
                "the first records of %s are gone from partitions %s, and cannot be rebuilt", topic, cut
            )
        await reader.seek(topic)
        async for record in reader.to_end():
            if record.value is None:
                self._fold.bury(record.key.decode(errors="replace"))
                continue
            try:
                self._fold.add(decode(Change, record.value))
            except Invalid:
                log.warning("skipped a foreign record at %s:%d:%d", topic, record.partition, record.offset)

    async def _carry_over(self, meta: Meta) -> None:
        await self._carried.open()
        await self._carried.clear()
        floor, notes = meta.seq_floor, []
        try:
            async for row in self._store.everything():
                if row.kind == "note":
                    notes.append(row)
                elif row.kind not in ("meta", "spent"):
                    floor = max(floor, _seq_if_restorable(row, self._fold))
                if len(notes) == _NOTES_AT_ONCE:
                    await self._carried.put(notes)
                    notes = []
        except Misconfigured:
            await self._carried.drop()
            raise
        await self._carried.put(notes, [meta_row(meta.changed(seq_floor=floor))])

    async def _read_notes(self, reader: Reader, meta: Meta) -> Meta:
        if not (await self._carried.exists() and (carried := await read_meta(self._carried))):
            await self._infer_notes(reader)
            return meta
        async for row in self._carried.everything():
            if row.kind == "note":
                self._fold.add_note(row.user_id, Note.model_validate_json(row.body))
        return meta.changed(seq_floor=max(meta.seq_floor, carried.seq_floor))

    async def _infer_notes(self, reader: Reader) -> None:
        """A committed request has been applied. Without its note, a replay could bring back a forgotten fact."""
        done = await committed_offsets(self._connection, self._topics["consolidate"])
        failed = {
            letter.origin async for letter in dead_letters(self._connection, self._topics) if letter.user_id
        }
        for topic in {name.rpartition(":")[0] for name in done} - {self._topics["requests"]}:
            await reader.seek(topic)
            async for record in reader.to_end():
                place = Origin(topic=topic, partition=record.partition, offset=record.offset)
                with suppress(Invalid):
                    command: Command = decode(Command, record.value)
                    if isinstance(command, Perform) and covers(done, place) and command.origin not in failed:
                        self._note_applied(command)

    def _note_applied(self, command: Perform) -> None:
        if covers(self._fold.marker(command.user_id), command.origin):
            return
        self._fold.add_note(command.user_id, Note(key=command.key, at=command.at, reply=_ANSWER_LOST))
        if isinstance(command.request, EndSession):
            key = session_key(command.request.session_id)
            self._fold.add_note(command.user_id, Note(key=key, at=command.at, offsets=command.offsets))
