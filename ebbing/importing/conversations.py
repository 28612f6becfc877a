"""Finds the messages in a value: a lone turn, a list of them, or a ChatGPT tree."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ebbing.schemas import Invalid, Record, digest, validate

from ..clients.messages import turn_fields
from .fields import named_fields, names_user_by_id
from .files import Bad, Item

_WRAPPERS = ("turns", "data", "items")
_LISTS = ("messages", "conversations", "conversation", *_WRAPPERS)
_INHERITED = ("user_id", "session_id", "agent_id", "timestamp", "timezone", "metadata")
_DEEPEST = 4
_ROLES = {
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "agent": "assistant",
    "customer": "user",
    "observation": "tool",
    "function_call": "tool",
}


class _Author(Record):
    role: str


class _Message(Record):
    author: _Author
    create_time: float | None = None
    content: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    recipient: str | None = None


class _Node(Record):
    parent: str | None = None
    message: _Message | None = None


class _Tree(Record):
    mapping: dict[str, _Node]
    current_node: str | None = None


def messages(
    item: Item, inherited: Mapping[str, Any], depth: int = 0, has_id: bool = False
) -> Iterator[Item | Bad]:
    """Each has a turn's field names, and what it leaves out of its conversation's."""
    record = {"messages": item.value} if isinstance(item.value, list) else item.value
    if not isinstance(record, dict) or depth > _DEEPEST:
        yield Bad(item.where, "not a turn or a conversation")
        return
    own, by_id = named_fields(record), names_user_by_id(record)
    if has_id and not by_id and "content" in own:
        own.pop("user_id", None)
    fields = dict(inherited) | {k: v for k, v in own.items() if k == "content" or v not in (None, "")}
    try:
        parts = None if {"role", "content"} <= own.keys() else _parts(record)
    except Invalid as error:
        yield Bad(item.where, str(error))
        return
    if parts is None:
        yield Item(item.where, _message(fields, record))
        return
    shared = {field: fields[field] for field in _INHERITED if field in fields}
    if "session_id" not in own and record.get("id") not in (None, ""):
        shared["session_id"] = record["id"]
    elif not record.keys() & _WRAPPERS:
        # Named by how it begins, so that it keeps its name as it grows.
        shared.setdefault("session_id", digest(json.dumps(parts[:2], sort_keys=True)))
    for number, part in enumerate(parts, 1):
        yield from messages(
            Item(f"{item.where}, message {number}", part),
            shared,
            depth + 1,
            by_id or (has_id and "user_id" not in own),
        )


def _parts(record: dict[str, Any]) -> list[Any] | None:
    if "mapping" in record:
        return _live_branch(validate(_Tree, record))
    return next((record[name] for name in _LISTS if isinstance(record.get(name), list)), None)


def _message(fields: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(role := fields.get("role"), str):
        fields["role"] = _ROLES.get(role.strip().lower(), role)
    return turn_fields(fields | {"type": record.get("type")})[0]


def _live_branch(tree: _Tree) -> list[dict[str, Any]]:
    """From the root to the current node. Messages that were edited or regenerated lie off this path."""
    said = {key: node.message.create_time or 0 for key, node in tree.mapping.items() if node.message}
    key = tree.current_node or max(reversed(said), key=said.__getitem__, default=None)
    path: dict[str, _Message | None] = {}
    while key:
        if key in path or key not in tree.mapping:
            raise Invalid("mapping: the path from `current_node` does not lead to a root")
        path[key], key = tree.mapping[key].message, tree.mapping[key].parent
    return [
        {"turn_id": key, "role": m.author.role, "content": m.content["parts"], "timestamp": m.create_time}
        for key, m in reversed(path.items())
        if m and m.content and m.content.get("parts") and _visible(m)
    ]


def _visible(message: _Message) -> bool:
    hidden = (message.metadata or {}).get("is_visually_hidden_from_conversation")
    return not hidden and message.recipient in (None, "all")
