"""The published contract says what the code does."""

import json
import re
from typing import get_args

import jsonschema
import pytest
from asyncapi import DOCS, documents

from ebbing.schemas import Action, ChangeType, ErrorCode, View

PAGE = (DOCS / "topics.md").read_text()


def test_the_generated_documents_are_current():
    paths = [DOCS / "asyncapi.json", *(DOCS / "schemas").iterdir()]
    on_disk = {path.relative_to(DOCS).as_posix(): json.loads(path.read_text()) for path in paths}
    assert on_disk == documents(), "run `make schemas`"


def names_in(node):
    if isinstance(node, dict):
        yield from node.get("properties", ())
        yield from [node["const"]] if isinstance(node.get("const"), str) else node.get("enum", ())
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from names_in(child)


def test_the_topics_page_names_every_field_header_and_value():
    names = set(names_in(documents()))
    assert names >= {value for kind in (Action, ChangeType, ErrorCode, View) for value in get_args(kind)}
    assert [name for name in sorted(names) if f"`{name}`" not in PAGE and f'"{name}"' not in PAGE] == []


def test_the_pages_first_exchange_works(kafka):
    for topic, record in re.findall(r"^// ebbing\.(\w+)\n(.+)$", PAGE, re.MULTILINE):
        kafka.send(topic, json.loads(record) | {"timeout_ms": 25_000})
    assert kafka.replies("r1")[0].body["context"].endswith("] I live in Porto.")


@pytest.mark.parametrize(
    ("record", "valid"),
    [
        ({"op": "erase", "user_id": "ann"}, True),
        ({"op": "pin", "user_id": "ann", "memory_id": "m", "unknown": 1}, True),
        ({"user_id": "ann"}, False),
        ({"op": "forget", "user_id": "ann"}, False),
    ],
)
def test_the_request_schema_tells_operations_apart(record, valid):
    assert jsonschema.Draft7Validator(documents()["schemas/requests.json"]).is_valid(record) == valid
