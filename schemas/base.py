"""Field types, limits and the base classes that every record shares."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

T = TypeVar("T")

MAX_ID_CHARS = 256
MAX_CONTENT_CHARS = 200_000
MAX_FACT_CHARS = 2_000
MAX_METADATA_BYTES = 16_384
MAX_METADATA_DEPTH = 16
MAX_BATCH_TURNS = 1_000
MAX_RECORD_BYTES = 8 * 2**20


_as_json = json.JSONEncoder(default=str).encode


def digest(*parts: object) -> str:
    """A 128-bit name for a tuple of values. JSON keeps ("ab", "c") apart from ("a", "bc")."""
    return hashlib.blake2b(_as_json(parts).encode(), digest_size=16).hexdigest()


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Cut a list down to a limit."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _blank_as_absent(value: Any) -> Any:
    return None if value == "" else value


def _with_zone(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 9000:
        raise ValueError("the year must be between 1900 and 9000")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def time_zone(name: str) -> tzinfo:
    """An IANA name such as `Europe/Oslo`, or an offset such as `+05:30`."""
    try:
        return datetime.strptime(name, "%z").tzinfo or UTC if name[:1] in "+-" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be a name such as Europe/Oslo, or an offset such as +05:30") from None


def _known_zone(name: str) -> str:
    time_zone(name)
    return name


def _deeper_than(value: JsonValue, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(child, levels - 1) for child in children)


def _bounded(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if _deeper_than(metadata, MAX_METADATA_DEPTH):
        raise ValueError(f"nested deeper than {MAX_METADATA_DEPTH} levels")
    if len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode()) > MAX_METADATA_BYTES:
        raise ValueError(f"larger than {MAX_METADATA_BYTES} bytes")
    return metadata


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARS), BeforeValidator(_integer_as_text)]
OptionalId = Annotated[Id | None, BeforeValidator(_blank_as_absent)]
Moment = Annotated[datetime, AfterValidator(_with_zone)]
OptionalMoment = Annotated[Moment | None, BeforeValidator(_blank_as_absent)]
OptionalZone = Annotated[Annotated[Id, AfterValidator(_known_zone)] | None, BeforeValidator(_blank_as_absent)]
Metadata = Annotated[dict[str, JsonValue], AfterValidator(_bounded), BeforeValidator(lambda v: v or {})]


class Record(BaseModel):
    """A frozen value. Unknown fields are ignored, so senders may add their own."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Message(Record):
    """A record that travels on a topic."""

    schema_version: Literal[1] = 1


class Origin(Record):
    """Where a record was accepted: its place in a topic, or in the embedded inbox."""

    topic: str
    partition: int
    offset: int

    @property
    def log(self) -> str:
        return f"{self.topic}:{self.partition}"

    def __str__(self) -> str:
        return f"{self.log}:{self.offset}"
