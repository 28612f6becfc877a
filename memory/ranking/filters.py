"""A query's filters, as tests on one memory."""

from collections.abc import Callable, Iterator

from ebbing.schemas import Filters, Memory

BOUNDARIES = ("agent_id", "metadata")
"""The filters that bind safety facts, instructions and pinned memories too."""
Test = Callable[[Memory], bool]


def _same(a: object, b: object) -> bool:
    """JSON's equality: `true` is not 1."""
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def _holds(value: object, wanted: object) -> bool:
    return _same(value, wanted) or (isinstance(wanted, list) and any(_same(value, one) for one in wanted))


def filter_tests(filters: Filters) -> Iterator[tuple[str, Test]]:
    """The name and the test of each filter that is set. A memory is in every session that stated it."""
    if tiers := filters.tier:
        yield "tier", lambda m: m.tier in tiers
    if categories := set(filters.category):
        yield "category", lambda m: m.category in categories
    if agents := set(filters.agent_id):
        yield (
            "agent_id",
            lambda m: (
                m.agent_id in agents or any(e.agent_id in agents and e.kind == "stated" for e in m.history)
            ),
        )
    if sessions := set(filters.session_id):
        yield (
            "session_id",
            lambda m: (
                m.session_id in sessions
                or any(e.session_id in sessions and e.kind == "stated" for e in m.history)
            ),
        )
    if entities := {entity.casefold() for entity in filters.entity}:
        yield "entity", lambda m: not entities.isdisjoint(map(str.casefold, m.entities))
    if wanted := filters.metadata.items():
        yield (
            "metadata",
            lambda m: any(
                all(k in given and _holds(given[k], v) for k, v in wanted)
                for given in (m.metadata, *m.other_metadata)
            ),
        )
    if since := filters.since:
        yield "since", lambda m: m.stated_at >= since
    if until := filters.until:
        yield "until", lambda m: m.created_at < until


def failed_filter(memory: Memory, filters: Filters) -> str | None:
    """The name of the first filter that leaves the memory out."""
    return next((name for name, test in filter_tests(filters) if not test(memory)), None)
