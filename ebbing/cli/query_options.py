"""The options of a query, shared by `recall`, `explain` and `memories`.

Their defaults, limits and choices are those of `ebbing.schemas.Query`, which checks them.
"""

from datetime import datetime
from typing import Annotated, Any

import typer

Words = Annotated[str, typer.Argument(metavar="QUERY", help="What the agent wants to know.")]
Policy = Annotated[str | None, typer.Option(metavar="NAME", help="Instead of the deployment's ranking.")]
At = Annotated[
    str | None, typer.Option(metavar="TIME", help="As of this moment, such as 2025-01-31; UTC by default.")
]
TopN = Annotated[int | None, typer.Option("--top-n", "-n", help="The most matches to return.")]
Style = Annotated[str | None, typer.Option(metavar="NAME", help="prompt, or scores for numbered lines.")]
MaxTokens = Annotated[int | None, typer.Option(help="The context's budget.")]
Filter = Annotated[
    list[str] | None,
    typer.Option(
        "--filter",
        metavar="NAME=VALUE",
        help="tier, category, agent_id, session_id, entity, since, until or metadata.KEY; may be repeated.",
    ),
]


def moment(option: str, text: str | None) -> datetime | None:
    from ebbing.schemas import Invalid

    from ..importing import Calendar

    try:
        return None if text is None else Calendar().read(text)
    except Invalid as error:
        # These commands have no --day-first, so its advice would mislead.
        fault = str(error).partition(":")[0]
        raise Invalid(f"{option}: {fault}: write it as 2025-01-31 14:00") from None


def metadata_value(text: str) -> Any:
    """JSON if it is JSON, so that 3 is a number and "3" is text."""
    from ebbing.schemas import Invalid, load_json

    try:
        return load_json(text.encode(errors="surrogateescape"))
    except Invalid:
        return text


def split_pair(option: str, pair: str) -> tuple[str, str]:
    from ebbing.schemas import Invalid

    name, equals, value = pair.partition("=")
    if not (name and equals):
        raise Invalid(f"{option} takes NAME=VALUE")
    return name, value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def filters(pairs: list[str] | None) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    for name, value in (split_pair("--filter", pair) for pair in pairs or ()):
        if name.partition(".")[0] == "metadata":
            metadata, key = chosen.setdefault("metadata", {}), name.removeprefix("metadata.")
            wanted = metadata_value(value)
            metadata[key] = _listed(metadata[key]) + _listed(wanted) if key in metadata else wanted
        elif name in ("since", "until"):
            chosen[name] = moment(name, value)
        else:
            chosen.setdefault(name, []).append(value)
    return chosen


def given(at: At, where: Filter, **options: Any) -> dict[str, Any]:
    options |= {"at": moment("--at", at), "filters": filters(where)}
    return {name: value for name, value in options.items() if value is not None}
