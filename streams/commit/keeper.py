"""Keeps a partition's generations true to the log, while its owner goes on deciding.

One procedure serves a store that was wiped or restored, text that must leave Weaviate's files, another embedding
model and the move from format 1: add a generation, mend every user into it, and drop the older ones.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain

from cachetools import TTLCache

from ebbing.agents import explained, metrics
from ebbing.schemas import EbbingError, Misconfigured, chunks
from ebbing.stores import Decision, Generation, Layout, Row, check_embedder, vouching_for

from .journal import History, Journal
from .mending import Lost, Mender
from .parts import Parts
from .upgrade import Upgrade

log = logging.getLogger("ebbing")
_USERS_AT_ONCE = 8
_USERS_A_TRANSACTION = 200
_USERS_AUDITED = 3
_AUDIT_SECONDS = 30
_OBSOLETE_SECONDS = 2
_LOST_SECONDS = 60


async def _each(users: Iterator[str], work: Callable[[str], Awaitable[None]]) -> None:
    async def some() -> None:
        for user_id in users:
            await work(user_id)

    workers = [asyncio.create_task(some()) for _ in range(_USERS_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()


class Keeper:
    def __init__(self, parts: Parts, partition: int, journal: Journal, turn: asyncio.Lock) -> None:
        """The owner holds `turn` from a decision to its publication, and no generation comes or goes in between."""
        self._parts, self._partition, self._journal, self._turn = parts, partition, journal, turn
        self._projection, self._collections = parts.projection, parts.projection.collections
        self.layout = self._projection.ledgers.layouts.get(partition, Layout())
        """Its own copy: a former owner must not write into a generation that a later one has begun."""
        self._mender, self._checking = Mender(parts, partition), asyncio.Lock()
        self._wanted: dict[str, None] = {}
        self._asked, self._doubt = asyncio.Event(), asyncio.Event()
        self._obsolete: list[int] = []
        self._audited: list[str] = []
        self.lost: dict[str, Lost] = {}
        self._given_up: TTLCache[str, None] = TTLCache(
            100_000, _LOST_SECONDS, asyncio.get_running_loop().time
        )

    async def _set(self, **fields: object) -> None:
        async with self._turn:
            await self.publish([], self.layout.changed(**fields))

    async def publish(self, decisions: Sequence[Decision], layout: Layout | None = None) -> None:
        """With `turn` held."""
        if not self.layout.removed_at and (removal := next((d for d in decisions if d.removes_text), None)):
            layout = self.layout.changed(removed_at=removal.at)
        await self._journal.publish(decisions, layout)
        self.layout = layout or self.layout

    async def check(self, *, anew: bool = False) -> None:
        """Make the layout agree with the collections that exist. With `anew`, begin a generation in any case."""
        async with self._checking:
            if self.layout.generations and not anew:
                check_embedder(self.layout.generations[-1].embedder, self._parts.embedder.name)
            found, kept = await self._collections.generations(self._partition), self.layout.generations
            if not kept:
                await self._begin(found, [each for each in found if each.embedder], await self._adopt(found))
            elif not set(kept) <= set(found):
                log.warning(
                    "Weaviate has lost a collection of partition %d: writing it again", self._partition
                )
                await self._begin(
                    found, [each for each in found if each.embedder], self.layout.changed(whole=False)
                )
            elif anew:
                await self._begin(found, kept, self.layout.changed(whole=False))
            for each in found:
                if each.number < self.layout.generations[-1].number and each not in self.layout.generations:
                    await self._collections.drop(each)

    async def _begin(self, found: Sequence[Generation], older: Sequence[Generation], layout: Layout) -> None:
        number = max((each.number for each in (*found, *layout.generations)), default=0) + 1
        new = Generation(partition=self._partition, number=number, embedder=self._parts.embedder.name)
        await self._collections.create(new)
        async with self._turn:
            removed_at = self.layout.older_removed_at or self.layout.removed_at
            await self.publish(
                [], layout.changed(generations=(*older, new), removed_at=None, older_removed_at=removed_at)
            )

    async def _adopt(self, found: Sequence[Generation]) -> Layout:
        """The partition has no layout yet: it is new, or its users are in a store of format 1."""
        parts, history = self._parts, History(self._parts.log, self._partition)
        with closing(history.fold) as fold:
            await history.advance()
            former = parts.former
            rows = await former.collection.rows(self._partition) if former else None
            users = list(dict.fromkeys(chain(fold.users(), rows.users(self._partition) if rows else ())))
            if not users and not all([await self._collections.is_empty(each) for each in found]):
                raise Misconfigured(
                    "Weaviate holds memories that Kafka knows nothing of: check EBBING_KAFKA and restore its topics,"
                    " or delete the collections to start again"
                )
            # Without the old ledgers, a user's last events may have been compacted away.
            floor = former.meta.seq_floor if former else history.length if users else 0
            upgrade = Upgrade(fold, rows, parts.filing, floor, parts.clock(), parts.source)
            await self._journal.decide([])  # whatever is left in `decisions` belongs to ledgers that are gone
            for some in chunks(users, _USERS_A_TRANSACTION):
                await self._journal.publish([upgrade.decision(user_id) for user_id in some])
        multilingual = former.meta.multilingual if former else bool(parts.reembed)
        return Layout(whole=not users, multilingual=multilingual, seq_floor=floor)

    def want(self, user_id: str) -> None:
        if user_id not in self._given_up:
            self._wanted[user_id] = None
            self._asked.set()

    def discard(self, rows: Iterable[Row]) -> None:
        """They go after a moment, so that a reader with the ledger before still finds its rows."""
        self._obsolete += [row.id for row in rows]

    async def remove(self, rows: Sequence[Row]) -> None:
        """At once if Weaviate answers. Nobody can read them meanwhile."""
        try:
            await self._delete([row.id for row in rows])
        except EbbingError:
            self.discard(rows)

    async def _delete(self, ids: Sequence[int]) -> None:
        for generation in self.layout.generations if ids else ():
            await self._collections.delete(generation, ids)

    def duties(self) -> list[Callable[[], Awaitable[None]]]:
        """Each is to be run again and again."""
        return [self._serve_wanted, self._tend, self._clear_obsolete]

    async def run(self, duty: Callable[[], Awaitable[None]]) -> None:
        """A model or a store that is down holds up no decision, unless the journal has failed too."""
        while not self._journal.spent:
            try:
                await duty()
            except EbbingError as error:
                log.warning("partition %d is waiting to be mended: %s", self._partition, explained(error))
                await asyncio.sleep(_OBSOLETE_SECONDS)

    async def _clear_obsolete(self) -> None:
        ids, self._obsolete = self._obsolete, []
        await asyncio.sleep(_OBSOLETE_SECONDS)
        await self._delete(ids)

    async def _serve_wanted(self) -> None:
        await self._asked.wait()
        self._asked.clear()
        await self.check()
        users = list(self._wanted)
        try:
            await _each(iter(users), lambda user_id: self._mend(user_id, again=True))
        finally:
            for user_id in users:
                del self._wanted[user_id]
            self._doubt.set()

    async def _mend(self, user_id: str, *, again: bool = False) -> None:
        metrics.REPAIRS.inc(again)
        try:
            await self._mender.mend(user_id, self.layout.generations, again=again)
            self.lost.pop(user_id, None)
        except Lost as lost:
            log.error("a user's memories are missing from both Weaviate and the log: see `ebbing doctor`")
            self.lost[user_id], self._given_up[user_id] = lost, None

    async def _tend(self) -> None:
        layout, parts = self.layout, self._parts
        self._doubt.clear()
        await self.check(anew=layout.whole and self._is_due(layout))
        if self.layout.whole and (self._mender.needed_log or not await self._seems_sound()):
            await self._set(whole=False)
        if not self.layout.whole or len(self.layout.generations) > 1:
            await self.complete(await self.fill())
        await self._mender.forget_history()
        await self.drop_former()
        await self._follow_languages()
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_AUDIT_SECONDS, parts.rewrite_after.total_seconds() / 4)):
                await self._doubt.wait()

    def _is_due(self, layout: Layout) -> bool:
        return bool(
            layout.removed_at and self._parts.clock() >= layout.removed_at + self._parts.rewrite_after
        )

    async def _seems_sound(self) -> bool:
        """An old backup lacks the latest writes. The last audit's users count too, or newer writes would hide that."""
        latest = self._projection.ledgers.last_changed(self._partition, _USERS_AUDITED)
        users, self._audited = dict.fromkeys([*self._audited, *latest]), latest
        return all([user_id in self.lost or await self._projection.is_sound(user_id) for user_id in users])

    async def fill(self) -> Generation:
        """Mend every user into the last generation, which is returned."""
        target = self.layout.generations[-1]
        await _each(self._projection.ledgers.users(self._partition), self._mend)
        self._mender.needed_log = False
        return target

    async def accept_loss(self) -> None:
        """Have the ledgers of the `lost` users vouch for what is left of them."""
        for lost in self.lost.values():
            ledger = vouching_for(lost.ledger.changed(number=lost.ledger.number + 1), lost.rows)
            await self._journal.publish([Decision(ledger=ledger, at=self._parts.clock())])

    async def complete(self, filled: Generation) -> None:
        async with self._checking:
            if filled == self.layout.generations[-1]:
                await self._set(generations=(filled,), whole=True, older_removed_at=None)
        await self.check()

    async def drop_former(self) -> None:
        """Once no partition needs the collection of format 1. An old backup can bring it back at any time."""
        parts, layouts = self._parts, self._projection.ledgers.layouts.values()
        if parts.drop_former and sum(layout.whole for layout in layouts) == parts.log.partitions:
            await parts.drop_former()

    async def _follow_languages(self) -> None:
        reembed = self._parts.reembed
        if self.layout.multilingual != bool(reembed):
            if reembed:
                await reembed(
                    u for u in self._projection.ledgers.users(self._partition) if u not in self.lost
                )
            await self._set(multilingual=bool(reembed))

    async def close(self) -> None:
        await self._mender.forget_history()
