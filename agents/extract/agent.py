"""The extract agent: turns in, proposed facts out."""

from collections.abc import Sequence

from ebbing.memory import MAX_TURN_FACTS, Profile, Rejection, Vetter, by_precedence, clear_text_caches, gist
from ebbing.models import Extractor, Pacer, on_thread_if_long, previous_turns
from ebbing.schemas import (
    MAX_RECORD_BYTES,
    AcceptedTurn,
    Change,
    DeadLetter,
    Fact,
    Finding,
    Learn,
    Offsets,
    Seen,
    Turn,
    TurnFailed,
    TurnHeader,
    batches,
    covers,
    encode,
)
from ebbing.stores import Found, View

from .. import metrics
from ..failures import isolating, patiently
from ..outcomes import CONFLICT, MISTAKEN, applied_digests
from ..ports import Clock, Outbox
from .known_memories import KnownMemories
from .recent_turns import RecentTurns, tail_of

_MOST_COMMAND_BYTES = MAX_RECORD_BYTES - 2**16
_CHARS_AT_ONCE = 50_000


def _bare(header: TurnHeader, failure: str | None = None) -> Learn:
    return Learn(turn=header.changed(metadata={}), failure=failure)


class Extract:
    def __init__(
        self,
        extractor: Extractor,
        known: KnownMemories | None,
        view: View,
        outbox: Outbox,
        profile: Profile,
        clock: Clock,
    ) -> None:
        self._extractor, self._view, self._outbox = extractor, view, outbox
        self._known, self._profile, self._clock = known, profile, clock
        self._recent, self._pacer = RecentTurns(), Pacer()

    async def handle(self, batch: Sequence[AcceptedTurn]) -> None:
        """One user's turns, in order. On return each has a durable command or dead letter."""
        with metrics.STAGE_SECONDS.labels("extract").time():
            commands = await isolating(batch, self._propose, self._give_up)
        await patiently(self._outbox.command, [command for command in commands if command])
        if repeats := [item for item, c in zip(batch, commands, strict=True) if c and c.repeat]:
            await patiently(self._keep_mistaken, repeats)

    async def _keep_mistaken(self, repeats: Sequence[AcceptedTurn]) -> None:
        """Consolidate's letter has no text. A topic still has the turn, but an inbox is about to drop it."""
        found = Found.of(await self._view.lookup(repeats[0].header.user_id, [t.header.key for t in repeats]))
        for item in repeats:
            outcome = found.outcomes.get(item.header.key)
            if outcome and (outcome.data.reason, outcome.data.origin) == (MISTAKEN, item.header.origin):
                await self._set_aside(item, MISTAKEN)

    def observe(self, change: Change) -> None:
        if self._known:
            self._known.observe(change)
        if change.verb in ("erased", "forgotten") or (change.data.memory and change.data.memory.hidden):
            self._recent.drop(change.data.user_id)
            clear_text_caches()

    async def _propose(self, batch: Sequence[AcceptedTurn]) -> list[Learn | None]:
        """Turns that are erased or already applied cost no call. Consolidate still has the last word."""
        user_id = batch[0].header.user_id
        digests = await applied_digests(self._view, user_id, [item.header.key for item in batch])
        erased = (await self._view.ledger(user_id)).erased
        fresh: dict[str, AcceptedTurn] = {}
        for item in batch:
            if item.header.key not in digests and not covers(erased, item.header.origin):
                fresh.setdefault(item.header.key, item)
        learned = await self._extract(list(fresh.values()), erased) if fresh else {}
        digests |= {key: item.header.digest for key, item in fresh.items()}

        commands: list[Learn | None] = []
        for item in batch:
            header = item.header
            if covers(erased, header.origin):
                commands.append(_bare(header))
            elif digests[header.key] != header.digest:
                await self._set_aside(item, CONFLICT)
                commands.append(None)
            else:
                commands.append(learned.pop(header.key, None) or _bare(header).changed(repeat=True))
        return commands

    async def _extract(self, fresh: Sequence[AcceptedTurn], erased: Offsets) -> dict[str, Learn]:
        """Long turns are read a few at a time, since all that they propose is held until it is checked."""
        context = [item.turn for item in self._recent.before(fresh, erased)]
        learned: dict[str, Learn] = {}
        earlier: Sequence[AcceptedTurn] = ()
        for some in batches(fresh, len(fresh), _CHARS_AT_ONCE, lambda item: len(item.turn.content)):
            context = [*context, *(tail_of(item).turn for item in earlier)]
            learned |= await self._read(some, context)
            earlier = some
        self._recent.add(fresh)
        return learned

    async def _read(self, items: Sequence[AcceptedTurn], context: Sequence[Turn]) -> dict[str, Learn]:
        turns = [item.turn for item in items]
        known, seen = await self._known.related(turns, context) if self._known else ([], None)
        await self._pacer.pause()
        proposals = await self._extractor.extract(turns, context, known)
        read = frozenset[str]()
        if any(fact.fact != fact.quote for facts in proposals for fact in facts):
            shown = " ".join([*(m.fact for m in known), *(turn.content for turn in (*context, *turns))])
            read = await on_thread_if_long(shown, gist, shown)
        return {
            item.header.key: await self._checked(item, facts, previous, read, seen)
            for item, facts, previous in zip(items, proposals, previous_turns(turns, context), strict=True)
        }

    async def _admitted(
        self, turn: Turn, proposed: Sequence[Fact], previous: Turn | None, read: frozenset[str]
    ) -> tuple[list[Finding], int]:
        """The facts that pass, in their order, and how many were left unchecked once the turn had its fill."""
        vetter = await on_thread_if_long(turn.content, Vetter, turn, self._profile, previous, read)
        passed: dict[int, Finding] = {}
        left_out = len(proposed)
        for place in by_precedence(proposed, self._profile):
            if len(passed) == MAX_TURN_FACTS:
                metrics.REJECTED_FACTS.labels(Rejection.TOO_MANY).inc(left_out)
                break
            await self._pacer.pause()
            verdict = await on_thread_if_long(turn.content, vetter.vet, proposed[place])
            left_out -= 1
            if isinstance(verdict, Finding):
                passed[place] = verdict
            else:
                metrics.REJECTED_FACTS.labels(verdict).inc()
        return [passed[place] for place in sorted(passed)], left_out

    async def _checked(
        self,
        item: AcceptedTurn,
        proposed: Sequence[Fact],
        previous: Turn | None,
        read: frozenset[str],
        seen: Seen | None,
    ) -> Learn:
        facts, left_out = await self._admitted(item.turn, proposed, previous, read) if proposed else ([], 0)
        if not facts:
            return _bare(item.header)
        command = Learn(
            turn=item.header, facts=tuple(facts), left_out=left_out, seen=seen, source=self._extractor.name
        )
        if len(encode(command)) > _MOST_COMMAND_BYTES:  # it could never be sent, and would stop its partition
            raise TurnFailed(f"its {len(facts)} facts are too many for one turn: split it")
        return command

    async def _give_up(self, item: AcceptedTurn, cause: str) -> Learn | None:
        await self._set_aside(item, cause)
        return _bare(item.header, cause)

    async def _set_aside(self, item: AcceptedTurn, cause: str) -> None:
        header, record = item.header, item.turn.model_dump_json(exclude_none=True)
        letter = DeadLetter(
            cause=cause, origin=header.origin, at=self._clock(), user_id=header.user_id, record=record
        )
        await self._outbox.dead_letter(letter)
