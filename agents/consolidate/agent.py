"""The consolidate agent: the only writer of a user's memories."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from ebbing.memory import Profile, Reconciliation, Step, clear_text_caches
from ebbing.models import Embedder, Extractor, Pacer
from ebbing.schemas import (
    MAX_RECORD_BYTES,
    Command,
    DeadLetter,
    EbbingError,
    Erase,
    Fault,
    Hit,
    Invalid,
    Learn,
    NotFound,
    Perform,
    Receipt,
    Reembed,
    Reinforce,
    Remember,
    Repair,
    Reply,
    Sweep,
    covers,
)
from ebbing.stores import Decision, Found, Note, Repository, Store

from .. import metrics
from ..failures import isolating
from ..outcomes import CONFLICT, ERASED, MISTAKEN, settles
from ..ports import Clock, Outbox
from .learning import Learner, Proposal, session_key, surroundings
from .maintenance import Maintenance
from .model_waits import Embeddings, NotYet
from .pending_decision import PendingDecision
from .proposals import Proposer
from .requests import MOST_SPARED, Requests, receipt
from .verdicts import Verdicts

T = TypeVar("T")
_FACTS_PER_DECISION = 250


@dataclass(frozen=True)
class WriteRules:
    profile: Profile
    reconciliation: Reconciliation
    source: str
    """The CloudEvents `source`."""
    erasure_delay: timedelta
    """How long erased text can stay in the runtime's logs."""


def _states_facts(command: Command) -> bool:
    return isinstance(command, Learn) or (
        isinstance(command, Perform) and isinstance(command.request, Remember)
    )


def _groups(commands: Sequence[Command]) -> Iterator[list[Command]]:
    """Runs of new facts, of hits or of sweeps share a decision; any other command has its own."""
    group: list[Command] = []
    facts = 0
    for command in commands:
        size = len(command.facts) if isinstance(command, Learn) else 1
        joins = group and (
            (_states_facts(command) and _states_facts(group[0]) and facts + size <= _FACTS_PER_DECISION)
            or (isinstance(command, Reinforce | Sweep) and type(command) is type(group[0]))
        )
        if group and not joins:
            yield group
            group, facts = [], 0
        group.append(command)
        facts += size
    if group:
        yield group


def _earlier_answer(pending: PendingDecision, command: Perform) -> Reply | None:
    if note := pending.known.notes.get(command.key):
        return note.reply
    if not covers(pending.ledger.erased, command.origin):
        return None
    if isinstance(command.request, Erase):
        return Reply(result=receipt(pending, "erased", count=0))
    return Reply(error=Fault.of(NotFound("the user was erased after this request was accepted")))


def _answer(pending: PendingDecision, command: Perform, outcome: Receipt | EbbingError) -> Reply:
    reply = Reply(result=outcome) if isinstance(outcome, Receipt) else Reply(error=Fault.of(outcome))
    pending.note(Note(key=command.key, at=pending.now, reply=reply, spared=pending.spared))
    return reply


def _remembered(pending: PendingDecision, steps: Sequence[Step]) -> Receipt:
    replaced = next((step.memory.id for step in steps if step.verb == "superseded"), None)
    if steps[0].verb == "confirmed":
        return receipt(pending, "duplicate", id=steps[0].memory.id, replaced_id=replaced)
    return receipt(pending, "replaced" if replaced else "stored", id=steps[0].memory.id, replaced_id=replaced)


class Consolidate:
    def __init__(
        self,
        extractor: Extractor,
        embedder: Embedder,
        store: Store,
        outbox: Outbox,
        rules: WriteRules,
        clock: Clock,
    ) -> None:
        self._extractor, self._embedder, self._store = extractor, embedder, store
        self._outbox, self._rules, self._clock = outbox, rules, clock
        self._proposer = Proposer(extractor, embedder, rules.profile)
        self._pacer = Pacer()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def handle(self, commands: Sequence[Command]) -> list[Reply | None]:
        """One user's commands, in order. On return each has taken effect; a request has its reply."""
        replies: list[Reply | None] = []
        with metrics.STAGE_SECONDS.labels("consolidate").time():
            for group in _groups(commands):
                replies += await isolating(group, self._apply, self._give_up)
        return replies

    async def _apply(self, group: Sequence[Command]) -> list[Reply | None]:
        first = group[0]
        if _states_facts(first):
            return await self._learn(cast(Sequence[Learn | Perform], group))
        if isinstance(first, Perform):
            return [await self._perform(first)]
        if isinstance(first, Repair):
            await self._store.repair(first.user_id)
        else:
            await self._transact(first.user_id, partial(self._maintain, group, Embeddings(self._embedder)))
        return [None] * len(group)

    async def _maintain(
        self,
        group: Sequence[Command],
        embeddings: Embeddings,
        pending: PendingDecision,
        repository: Repository,
    ) -> None:
        maintenance = Maintenance(repository, self._rules.profile)
        if isinstance(group[0], Reembed):
            await maintenance.reembed(pending, group[0], embeddings)
        elif isinstance(group[0], Sweep):
            await maintenance.sweep(pending)
        else:
            await maintenance.reinforce(pending, cast(Sequence[Reinforce], group))

    async def _transact(
        self,
        user_id: str,
        decide: Callable[[PendingDecision, Repository], Awaitable[T]],
        erasing: bool = False,
    ) -> T:
        lock = self._locks.setdefault(user_id, asyncio.Lock())
        while True:
            try:
                async with lock:
                    repository = Repository(await self._store.open(user_id, erasing=erasing))
                    pending = PendingDecision(repository.ledger, self._clock(), self._rules.source)
                    result = await decide(pending, repository)
                    if not (decision := pending.decision()) or await self._commit(decision):
                        return result
            except NotYet as need:
                await need.fetch()

    async def _commit(self, decision: Decision) -> bool:
        if not await self._store.commit(decision):
            return False
        for change in decision.changes:
            metrics.DECISIONS.labels(change.type).inc()
        if any(change.verb in ("erased", "forgotten") for change in decision.changes):
            clear_text_caches()
        return True

    async def _learn(self, commands: Sequence[Learn | Perform]) -> list[Reply | None]:
        proposals = await self._proposer.propose(commands)
        flat = [proposal for some in proposals for proposal in some]
        keys = [command.key for command in commands] + [session_key(p.statement.session_id) for p in flat]
        verdicts = Verdicts(self._extractor)
        reads: dict[int, Found] = {}  # still good after the judge, unless the user has changed meanwhile

        async def decide(pending: PendingDecision, repository: Repository) -> list[Reply | None]:
            rules = self._rules
            number = pending.ledger.number
            if number not in reads:
                reads[number] = await surroundings(repository, keys, flat)
            pending.read(reads[number])
            learner = Learner(pending, flat, rules.profile, rules.reconciliation, verdicts)
            replies = [
                await self._state(pending, learner, *pair) for pair in zip(commands, proposals, strict=True)
            ]
            verdicts.require()
            return replies

        return await self._transact(commands[0].user_id, decide)

    async def _state(
        self,
        pending: PendingDecision,
        learner: Learner,
        command: Learn | Perform,
        proposals: Sequence[Proposal],
    ) -> Reply | None:
        await self._pacer.pause()
        if isinstance(command, Perform):
            pending.traceparent = None
            earlier = _earlier_answer(pending, command)
            return earlier or _answer(pending, command, _remembered(pending, learner.learn(proposals[0])))
        turn, outcome = command.turn, pending.known.outcomes.get(command.key)
        pending.traceparent = turn.traceparent
        if covers(pending.ledger.erased, turn.origin):
            if not (outcome and settles(outcome, turn.origin)):
                pending.outcome(turn, "failed", ERASED)
        elif command.repeat and (not outcome or outcome.data.reason == ERASED):
            # The erase spares it, but its facts were never extracted.
            await self._set_aside(command, MISTAKEN)
            pending.outcome(turn, "failed", MISTAKEN)
        elif outcome and outcome.verb == "applied":
            if outcome.data.digest != turn.digest:
                await self._set_aside(command, CONFLICT)
        elif command.failure:
            pending.outcome(turn, "failed", command.failure)
        elif command.repeat:
            if outcome and not settles(outcome, turn.origin):  # it shared a batch with the copy that failed
                pending.outcome(turn, "failed", outcome.data.reason)
        else:
            for proposal in proposals:
                await self._pacer.pause()
                learner.learn(proposal)
            over = f", and {command.left_out} more over the limit for a turn" if command.left_out else ""
            pending.outcome(turn, "applied", f"facts: {len(proposals)}{over}")
        return None

    async def _perform(self, command: Perform) -> Reply:
        embeddings = Embeddings(self._embedder)
        danger = await self._proposer.danger_in(command)

        async def decide(pending: PendingDecision, repository: Repository) -> tuple[Reply, Note | None]:
            pending.read(await repository.get([command.key]))
            if not (reply := _earlier_answer(pending, command)):
                requests = Requests(repository, self._rules.profile, self._rules.erasure_delay)
                try:
                    reply = _answer(
                        pending, command, await requests.perform(pending, command, embeddings, danger)
                    )
                except (NotFound, Invalid) as refusal:
                    reply = _answer(pending, command, refusal)
            return reply, pending.known.notes.get(command.key)

        erasing = isinstance(command.request, Erase)
        reply, note = await self._transact(command.user_id, decide, erasing)
        if note and erasing:
            await self._follow_erase(command.user_id, note)
        return reply

    async def _follow_erase(self, user_id: str, note: Note) -> None:
        """Done again at each delivery, since a crash may have come between the commit and this."""
        await self._outbox.hit(Hit(user_id=user_id, request_id=note.key, at=note.at, erased=True))
        if note.spared:
            await self._outbox.resend(note.spared)
        if len(note.spared) == MOST_SPARED:
            cause = "an earlier erase was applied late, and took this user's turns after this one: send them again"
            await self._outbox.dead_letter(
                DeadLetter(cause=cause, origin=note.spared[-1], at=self._clock(), user_id=user_id)
            )

    async def _give_up(self, command: Command, cause: str) -> Reply | None:
        if not isinstance(command, Learn | Perform):
            return None  # the next hit or sweep asks again
        await self._set_aside(command, cause)
        if isinstance(command, Perform):
            return Reply(error=Fault.of(Invalid(cause)))
        return (await self._learn([Learn(turn=command.turn, failure=cause)]))[0]

    async def _set_aside(self, command: Learn | Perform, cause: str) -> None:
        origin = command.turn.origin if isinstance(command, Learn) else command.origin
        record = command.request.model_dump_json() if isinstance(command, Perform) else None
        if record and len(record.encode()) > MAX_RECORD_BYTES // 3:  # escaping it again can double it
            record = None
        letter = DeadLetter(
            cause=cause, origin=origin, at=self._clock(), user_id=command.user_id, record=record
        )
        await self._outbox.dead_letter(letter)
