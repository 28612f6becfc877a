"""The commands that look at memories."""

from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from .common import AsJson, Data, MemoryId, Url, User, answer, call, full_id, warn
from .query_options import At, Filter, MaxTokens, Policy, Style, TopN, Words, given

if TYPE_CHECKING:
    from ebbing.schemas import Memory, Reply, Result

    from ..clients.base import Client


class Shown(StrEnum):
    active = "active"
    superseded = "superseded"
    evicted = "evicted"
    all = "all"


def _results(reply: "Reply") -> "list[Result]":
    return cast("list[Result]", list(reply.memories or ()))


def recall(
    query: Words,
    user: User,
    policy: Policy = None,
    at: At = None,
    top_n: TopN = None,
    max_tokens: MaxTokens = None,
    style: Style = None,
    where: Filter = None,
    reinforce: Annotated[bool, typer.Option(help="Count the matches as hits, which hardens them.")] = True,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show the context for a query, and the parts of each score."""
    from .render import plain, results_table

    async def work(client: "Client") -> "Reply":
        options = given(at, where, policy=policy, top_n=top_n, max_tokens=max_tokens, style=style)
        return await client.context(user, query, reinforce=reinforce, **options)

    reply = call(data, url, work)
    value = {"context": reply.context, "memories": _results(reply), "omitted": reply.omitted}
    if not as_json and (left_out := [f"{name}: {count}" for name, count in reply.omitted or () if count]):
        warn(f"left out of the context: {', '.join(left_out)}")
    if reply.context:
        answer(as_json, value, *map(plain, reply.context.split("\n")), "", results_table(_results(reply)))
    else:
        answer(as_json, value, "No memory matches" + (" within that budget." if max_tokens else "."))


def explain(
    query: Words,
    memory_id: MemoryId,
    user: User,
    policy: Policy = None,
    at: At = None,
    top_n: TopN = None,
    max_tokens: MaxTokens = None,
    style: Style = None,
    where: Filter = None,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Say why a memory is, or is not, returned for a query."""
    from .render import plain, results_table

    async def work(client: "Client") -> "Reply":
        options = given(at, where, policy=policy, top_n=top_n, max_tokens=max_tokens, style=style)
        return await client.explain(user, query, await full_id(client, user, memory_id), **options)

    reply = call(data, url, work)
    results = _results(reply)
    value = {"explanation": reply.explanation, "memory": next(iter(results), None)}
    if results:
        answer(as_json, value, plain(reply.explanation), "", results_table(results))
    else:
        answer(as_json, value, plain(reply.explanation))


def memories(
    user: User,
    status: Annotated[list[Shown] | None, typer.Option(help="By default active; may be repeated.")] = None,
    at: At = None,
    where: Filter = None,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a user's memories, newest first."""
    from .render import memories_table

    if at and status:
        raise typer.BadParameter("--at lists what was valid then, whatever its status is now: drop --status")
    chosen = status or [Shown.active]
    wanted: Any = [s.value for s in Shown if s != Shown.all and (s in chosen or Shown.all in chosen)]
    found = call(data, url, lambda c: c.memories(user, status=wanted, **given(at, where)))
    answer(as_json, found, memories_table(found) if found else "No such memories.")


def history(
    memory_id: MemoryId, user: User, data: Data = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Show a memory's statements, corrections and other versions."""
    from .render import history_table

    async def work(client: "Client") -> "list[Memory]":
        return await client.history(user, await full_id(client, user, memory_id))

    versions = call(data, url, work)
    answer(as_json, versions, history_table(versions))


def forecast(
    user: User,
    days: Annotated[int, typer.Option(min=0, max=36_500, help="How far to look ahead.")] = 30,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List what will be evicted unless it is recalled or stated again."""
    from .render import counted, forecast_table

    going = call(data, url, lambda client: client.forecast(user, datetime.now(UTC) + timedelta(days)))
    answer(as_json, going, forecast_table(going) if going else f"Nothing goes within {counted(days, 'day')}.")


def hits(user: User, data: Data = None, url: Url = None, as_json: AsJson = False) -> None:
    """Show the hit counts of this window and the one before."""
    from .render import hits_table

    async def work(client: "Client") -> None:
        counts = await client.hits(user)
        known = await client.export(user) if counts and not as_json else []
        answer(as_json, counts, hits_table(counts, known) if counts else "No hits in the last two windows.")

    call(data, url, work)


def tail(
    user: Annotated[str | None, typer.Option(help="Only this user's changes.")] = None,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with the oldest event kept.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many events.")] = None,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Follow the change events. On a data folder, print those that it keeps."""
    from ..runtime.embedded import Embedded
    from .render import change_line

    async def work(client: "Client") -> None:
        # While we hold a folder nobody else can write to it, so there is nothing to wait for.
        stream = (
            nullcontext(client.kept_changes(user))
            if isinstance(client, Embedded)
            else client.changes(user, from_start=from_start)
        )
        async with stream as changes:
            seen = 0
            async for change in changes:
                answer(as_json, change, change_line(change))
                if (seen := seen + 1) == limit:
                    return
        warn("that is all this folder keeps; to follow changes live, run `ebbing serve` and pass --url")

    call(data, url, work)
