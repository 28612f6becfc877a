"""The consolidate agent: the only writer of a user's memories."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from ebbing.memory import Profile, Reconciliation, Relation, Step
from ebbing.models import Embedder, Extractor
from ebbing.schemas import (
    MAX_RECORD_BYTES,
    Command,
    DeadLetter,
    EbbingError,
    Erase,
    Fault,
    Invalid,
    Learn,
    NotFound,
    Perform,
    Receipt,
    Reinforce,
    Remember,
    Repair,
    Reply,
    Sweep,
    covers,
)
from ebbing.stores import Found, Note, Repository

from . import metrics
from .deferred import Embeddings, NotYet
from .draft import Draft
from .extract import CONFLICT, MISTAKEN
from .failures import isolating
from .journal import Journal
from .learning import Learner, Pair, Proposal, session_key, surroundings
from .operations import Operations, receipt
from .outcomes import ERASED, settles
from .pacing import Pacer
from .ports import Clock, Outbox
from .proposals import Proposer
from .upkeep import Upkeep

T = TypeVar("T")
_FACTS_PER_DECISION = 250


@dataclass(frozen=True)
class WriteRules:
    profile: Profile
    reconciliation: Reconciliation
    judged: bool
    """Whether there is an LLM to settle unclear pairs."""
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


def _earlier_answer(draft: Draft, command: Perform) -> Reply | None:
    if note := draft.known.notes.get(command.key):
        return note.reply
    if not covers(draft.ledger.erased, command.origin):
        return None
    if isinstance(command.request, Erase):
        return Reply(result=receipt(draft, "erased", count=0))
    return Reply(error=Fault.of(NotFound("the user was erased after this request was accepted")))


def _answer(draft: Draft, command: Perform, outcome: Receipt | EbbingError) -> Reply:
    reply = Reply(result=outcome) if isinstance(outcome, Receipt) else Reply(error=Fault.of(outcome))
    draft.note(Note(key=command.key, at=draft.now, reply=reply))
    return reply


def _remembered(draft: Draft, steps: Sequence[Step]) -> Receipt:
    replaced = next((step.memory.id for step in steps if step.verb == "superseded"), None)
    if steps[0].verb == "confirmed":
        return receipt(draft, "duplicate", id=steps[0].memory.id, replaced_id=replaced)
    return receipt(draft, "replaced" if replaced else "stored", id=steps[0].memory.id, replaced_id=replaced)


class Consolidate:
    def __init__(
        self,
        extractor: Extractor,
        embedder: Embedder,
        repository: Repository,
        outbox: Outbox,
        rules: WriteRules,
        clock: Clock,
    ) -> None:
        self._extractor, self._embedder, self._repository = extractor, embedder, repository
        self._outbox, self._rules, self._clock = outbox, rules, clock
        self.journal = Journal(repository, outbox, embedder, clock)
        self._proposer = Proposer(extractor, embedder, rules.profile)
        self._operations = Operations(repository, rules.profile, rules.erasure_delay)
        self._upkeep = Upkeep(repository, outbox, embedder, rules.profile)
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
            await self._transact(first.user_id, lambda draft: self._upkeep.repair(draft, first))
        elif isinstance(first, Sweep):
            await self._transact(first.user_id, self._upkeep.sweep)
        else:
            hits = cast(Sequence[Reinforce], group)
            await self._transact(first.user_id, lambda draft: self._upkeep.reinforce(draft, hits))
        return [None] * len(group)

    async def _transact(self, user_id: str, decide: Callable[[Draft], Awaitable[T]]) -> T:
        lock = self._locks.setdefault(user_id, asyncio.Lock())
        while True:
            try:
                async with lock:
                    draft = Draft(await self.journal.open(user_id), self._clock(), self._rules.source)
                    result = await decide(draft)
                    decision = draft.decision()
                    if not decision or await self.journal.commit(decision, draft.known.vectors):
                        return result
            except NotYet as need:
                await need.fetch()

    async def _learn(self, commands: Sequence[Learn | Perform]) -> list[Reply | None]:
        proposals = await self._proposer.propose(commands)
        flat = [proposal for some in proposals for proposal in some]
        keys = [command.key for command in commands] + [session_key(p.statement.session_id) for p in flat]
        verdicts: dict[Pair, Relation] = {}
        reads: dict[int, Found] = {}  # still good after the judge, unless the user has changed meanwhile

        async def decide(draft: Draft) -> list[Reply | None]:
            rules = self._rules
            number = draft.ledger.number
            if number not in reads:
                reads[number] = await surroundings(self._repository, draft.ledger, keys, flat)
            draft.read(reads[number])
            learner = Learner(
                draft, flat, rules.profile, rules.reconciliation, verdicts if rules.judged else None
            )
            replies = [
                await self._state(draft, learner, *pair) for pair in zip(commands, proposals, strict=True)
            ]

            async def judge() -> None:
                answers = await self._extractor.judge(list(learner.unclear.values()))
                verdicts.update(zip(learner.unclear, answers, strict=True))

            if learner.unclear:
                raise NotYet(judge)
            return replies

        return await self._transact(commands[0].user_id, decide)

    async def _state(
        self, draft: Draft, learner: Learner, command: Learn | Perform, proposals: Sequence[Proposal]
    ) -> Reply | None:
        await self._pacer.pause()
        if isinstance(command, Perform):
            draft.traceparent = None
            earlier = _earlier_answer(draft, command)
            return earlier or _answer(draft, command, _remembered(draft, learner.learn(proposals[0])))
        turn, outcome = command.turn, draft.known.outcomes.get(command.key)
        draft.traceparent = turn.traceparent
        if covers(draft.ledger.erased, turn.origin):
            if not (outcome and settles(outcome, turn.origin)):
                draft.outcome(turn, "failed", ERASED)
        elif command.repeat and (not outcome or outcome.data.reason == ERASED):
            # The erase spares it, but its facts were never extracted.
            await self._set_aside(command, MISTAKEN)
            draft.outcome(turn, "failed", MISTAKEN)
        elif outcome and outcome.verb == "applied":
            if outcome.data.digest != turn.digest:
                await self._set_aside(command, CONFLICT)
        elif command.failure:
            draft.outcome(turn, "failed", command.failure)
        elif command.repeat:
            if outcome and not settles(outcome, turn.origin):  # it shared a batch with the copy that failed
                draft.outcome(turn, "failed", outcome.data.reason)
        else:
            for proposal in proposals:
                learner.learn(proposal)
            draft.outcome(turn, "applied", f"facts: {len(proposals)}")
        return None

    async def _perform(self, command: Perform) -> Reply:
        embeddings = Embeddings(self._embedder)

        async def decide(draft: Draft) -> Reply:
            draft.read(await self._repository.get(draft.user_id, [command.key]))
            if earlier := _earlier_answer(draft, command):
                return earlier
            try:
                return _answer(draft, command, await self._operations.perform(draft, command, embeddings))
            except (NotFound, Invalid) as refusal:
                return _answer(draft, command, refusal)

        return await self._transact(command.user_id, decide)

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
