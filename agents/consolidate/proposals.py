"""The slow part of a command, done before the user is locked: classifying and embedding."""

from collections.abc import Sequence

from ebbing.memory import Profile, attribute_of, embedded_text, event_date, holds_secret, settle
from ebbing.models import Embedder, Extractor
from ebbing.schemas import Correct, Fact, HistoryEntry, Invalid, Learn, Perform, Remember, Request

from .learning import Proposal, statement_of


def check(request: Request, profile: Profile) -> None:
    """Refuse a request before its text goes any further."""
    if isinstance(request, Remember | Correct) and holds_secret(request.fact):
        raise Invalid("fact: it holds a password, a key or a card number, and those are not stored")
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
                source, metadata, origin = command.source, command.turn.metadata, command.turn.origin
            else:
                source, metadata, origin = "api", getattr(command.request, "metadata", {}), command.origin
            proposals.append(
                [
                    Proposal(
                        f.changed(attribute=attribute_of(f)),
                        next(vectors),
                        statement,
                        source,
                        metadata,
                        origin,
                    )
                    for f in facts
                ]
            )
        return proposals

    async def _stated(self, command: Learn | Perform) -> tuple[Sequence[Fact], HistoryEntry]:
        if isinstance(command, Learn):
            return command.facts, statement_of(command)
        request = command.request
        assert isinstance(request, Remember)
        at = min(request.timestamp or command.at, command.at)
        if request.tier:
            fact = Fact(fact=request.fact, event_date=event_date(request.fact, at))
        else:
            fact = await self._extractor.classify(request.fact, at)
        given = request.model_dump(
            include={"fact", "tier", "importance", "category", "event_date"}, exclude_none=True
        )
        statement = HistoryEntry(
            kind="stated",
            at=at,
            reason="stored by request",
            session_id=request.session_id,
            agent_id=request.agent_id,
        )
        return [settle(fact.changed(**given, quote=None), self._profile)], statement
