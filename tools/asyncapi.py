"""Writes docs/asyncapi.json and docs/schemas/ from the records' models: `make schemas`."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from ebbing.schemas import CONTENT_TYPE, Change, DeadLetter, Query, Reply, Request, Turn
from ebbing.streams import Topics
from ebbing.streams.kafka.addressing import (
    CORRELATION_HEADERS,
    LAST_REPLY_HEADER,
    PARTITION_HEADER,
    TOPIC_HEADERS,
)

Json = dict[str, Any]
DOCS = Path(__file__).parent.parent / "docs"
DRAFT = "http://json-schema.org/draft-07/schema#"
TOPICS = Topics()


def _headers(descriptions: dict[str, str]) -> Json:
    properties = {name: {"type": "string", "description": text} for name, text in descriptions.items()}
    return {"headers": {"type": "object", "properties": properties}}


_ECHOED = dict.fromkeys(CORRELATION_HEADERS, "Any bytes; the reply carries them unchanged.")
_ASKING = _headers(
    _ECHOED
    | dict.fromkeys(TOPIC_HEADERS, "The reply topic. It overrules the body's `reply_to`.")
    | {PARTITION_HEADER: "The reply partition: decimal text, or four bytes big-endian."}
)
_ANSWERING = _headers(_ECHOED | {LAST_REPLY_HEADER: "Comes with `kafka_correlationId`."})
_TRACED = _headers({"traceparent": "W3C trace context, carried from a turn to its events."})

INBOUND = {"turns": (Turn, _TRACED), "queries": (Query, _ASKING), "requests": (Request, _ASKING)}
OUTBOUND = {
    "replies": (Reply, _ANSWERING),
    "changes": (Change, _TRACED | {"contentType": CONTENT_TYPE}),
    "dead-letters": (DeadLetter, {}),
}


class _Draft7(GenerateJsonSchema):
    """AsyncAPI's default dialect, and the one that most code generators read."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: Any) -> Json:
        """The tag has a default in Python, but a record must carry it."""
        choices = super().tagged_union_schema(schema)["oneOf"]
        return {"type": "object", "required": [schema["discriminator"]], "oneOf": choices}


def _schema(kind: Any, mode: Any, home: str) -> tuple[Json, Json]:
    schema = TypeAdapter(kind).json_schema(mode=mode, ref_template=home + "{model}", schema_generator=_Draft7)
    return schema, schema.pop("$defs", {})


def _operation(name: str) -> Json:
    operation: Json = {"action": "receive" if name in INBOUND else "send"}
    operation["channel"] = {"$ref": f"#/channels/{name}"}
    if name in ("queries", "requests"):
        operation["reply"] = {"channel": {"$ref": "#/channels/replies"}}
    return operation


def documents() -> dict[str, Json]:
    """By path under docs/."""
    files, channels = {}, {}
    for name, (kind, message) in (INBOUND | OUTBOUND).items():
        schema, parts = _schema(kind, "validation" if name in INBOUND else "serialization", "#/definitions/")
        files[f"schemas/{name}.json"] = {"$schema": DRAFT, **schema, "definitions": parts}
        channels[name] = {
            "address": TOPICS[name],
            "messages": {name: message | {"payload": {"$ref": f"schemas/{name}.json"}}},
            "bindings": {"kafka": {"partitions": TOPICS.specs()[TOPICS[name]].partitions}},
        }
    files["asyncapi.json"] = {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Ebbing",
            "version": "1",
            "description": "The public topics under their default prefix. topics.md has the rules.",
        },
        "defaultContentType": "application/json",
        "servers": {"kafka": {"host": "localhost:9092", "protocol": "kafka"}},
        "channels": channels,
        "operations": {name: _operation(name) for name in channels},
    }
    return files


if __name__ == "__main__":
    for path, document in documents().items():
        (DOCS / path).write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n")
