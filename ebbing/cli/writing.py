"""The commands that change memories. Each sends one request and prints its receipt."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .common import AsJson, Data, MemoryId, Url, User, answer, call, full_id
from .query_options import metadata_value, split_pair

if TYPE_CHECKING:
    from ebbing.schemas import Receipt

    from ..clients.base import Client

Fact = Annotated[str, typer.Argument(help="The fact, as it is to be worded.")]


def _send(op: str, user: User, data: Data, url: Url, as_json: AsJson, **fields: Any) -> None:
    from .progress import watching
    from .render import receipt_line

    async def work(client: "Client") -> "Receipt":
        if "memory_id" in fields:
            fields["memory_id"] = await full_id(client, user, fields["memory_id"])
        if "metadata" in fields:
            pairs = (split_pair("--metadata", pair) for pair in fields["metadata"] or ())
            fields["metadata"] = {name: metadata_value(value) for name, value in pairs}
        async with watching():
            return await client.request({"op": op, "user_id": user, **fields})

    receipt = call(data, url, work, create=op == "remember")
    answer(as_json, receipt, receipt_line(receipt))


def remember(
    fact: Fact,
    user: User,
    tier: Annotated[
        Literal["immutable", "long", "short", "session"] | None, typer.Option(help="Classified if left out.")
    ] = None,
    importance: Annotated[float | None, typer.Option(min=0, max=1, help="Classified if left out.")] = None,
    category: Annotated[str | None, typer.Option(help="One of the profile's categories.")] = None,
    event_date: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="When it takes place.")] = None,
    session: Annotated[str | None, typer.Option(help="The session's id.")] = None,
    metadata: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be repeated.")] = None,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Store a fact as it is worded."""
    given = {"tier": tier, "importance": importance, "category": category, "event_date": event_date}
    _send("remember", user, data, url, as_json, fact=fact, session_id=session, metadata=metadata, **given)


def correct(
    memory_id: MemoryId, fact: Fact, user: User, data: Data = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Reword a memory. Its history keeps the old text."""
    _send("correct", user, data, url, as_json, memory_id=memory_id, fact=fact)


def forget(
    memory_id: MemoryId, user: User, data: Data = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Remove a memory, and the versions that it superseded, for good."""
    _send("forget", user, data, url, as_json, memory_id=memory_id)


def restore(
    memory_id: MemoryId, user: User, data: Data = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Bring back an evicted memory."""
    _send("restore", user, data, url, as_json, memory_id=memory_id)


def pin(
    memory_id: MemoryId,
    user: User,
    off: Annotated[bool, typer.Option("--off", help="Unpin it.")] = False,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Keep a memory from eviction, and in every context."""
    _send("pin", user, data, url, as_json, memory_id=memory_id, pinned=not off)


def feedback(
    memory_id: MemoryId,
    verdict: Annotated[Literal["used", "wrong"], typer.Argument(help="`wrong` undoes the last hardening.")],
    user: User,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Say that a recalled memory was used, or was wrong."""
    _send("feedback", user, data, url, as_json, memory_id=memory_id, verdict=verdict)


def end_session(
    session: Annotated[str, typer.Argument(help="The session's id.")],
    user: User,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Evict the memories that last only for a session."""
    _send("end_session", user, data, url, as_json, session_id=session)


def erase(
    user: User,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    data: Data = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Remove everything about a user, for good."""
    from .render import plain

    if not yes:
        typer.confirm(f'Erase everything about "{plain(user)}"? This cannot be undone.', abort=True, err=True)
    _send("erase", user, data, url, as_json)
