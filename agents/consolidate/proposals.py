"""The slow part of a command, done before the user is locked: classifying and embedding."""

from collections.abc import Sequence

from ebbing.memory import (
    DANGER,
    Profile,
    attribute_of,
    dated,
    embedded_text,
    event_time,
    holds_secret,
    settle,
)
from ebbing.models import Embedder, Extractor
from ebbing.schemas import Correct, Fact, Finding, HistoryEntry, Invalid, Learn, Perform, Remember, Request

from .learning import Proposal, statement_of


def check(request: Request, profile: Profile) -> None:
    """Refuse a request before its text goes any further."""
    if isinstance(request, Remember | Correct) and holds_secret(request.fact, profile.allow):
        raise Invalid(
            "fact: it holds a password, a key, a card number, a government id or a bank account: those are not stored"
        )
    if isinstance(request, Remember) and request.category and request.category not in profile.categories:
        raise Invalid(f"category: must be one of {', '.join(profile.categories)}")


class Proposer:
    def __init__(self, extractor: Extractor, embedder: Embedder, profile: Profile) -> None:
        self._extractor, self._embedder, self._profile = extractor, embedder, profile

    async def propose(self, commands: Sequence[Learn | Perform]) -> list[list[Proposal]]:
        stated = [await self._stated(command) for command in commands]
        vectors = iter(await self._embedder.embed([embedded_text(f) for facts, _ in stated for f in facts]))
        proposals = []
        for command, (facts, statement) in zip(commands, stated, strict=True):
            if isinstance(command, Learn):
                rest = command.source, command.turn.metadata, command.turn.origin, command.seen
            else:
                rest = "api", getattr(command.request, "metadata", {}), command.origin, None
            proposals.append(
                [
                    Proposal(f.changed(attribute=attribute_of(f)), next(vectors), statement, *rest)
                    for f in facts
                ]
            )
        return proposals

    async def danger_in(self, command: Perform) -> str | None:
        """The safety category of a fact that is given directly. A model is asked only if it names a danger."""
        request = command.request
        if not (isinstance(request, Remember | Correct) and DANGER.search(request.fact)):
            return None
        fact = settle(await self._extractor.classify(request.fact, command.at), self._profile)
        return fact.category if fact.safety else "health"

    async def _stated(self, command: Learn | Perform) -> tuple[Sequence[Finding], HistoryEntry]:
        if isinstance(command, Learn):
            return command.facts, statement_of(command)
        request = command.request
        assert isinstance(request, Remember)
        at = min(request.timestamp or command.at, command.at)
        fact = dated(Fact(fact=request.fact), event_time(request.fact, at))
        # A given tier spares the call to an LLM. The category still matters to what the fact replaces.
        if not request.tier or self._extractor.name == "local" or DANGER.search(request.fact):
            labelled = settle(await self._extractor.classify(request.fact, at), self._profile)
            if not request.tier or labelled.safety:
                fact = labelled
            elif (rule := self._profile.categories.get(labelled.category)) and rule.tier in (
                None,
                request.tier,
            ):
                fact = fact.changed(category=labelled.category)
        given = {"fact", "tier", "importance"} | (set() if fact.safety else {"category"})
        fact = dated(
            fact.changed(**request.model_dump(include=given, exclude_none=True), quote=None),
            request.event_date,
        )
        statement = HistoryEntry(
            kind="stated",
            at=at,
            reason="stored by request",
            session_id=request.session_id,
            agent_id=request.agent_id,
        )
        return [settle(Finding(**dict(fact)), self._profile)], statement
