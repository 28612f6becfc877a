"""What `ebbing doctor` says."""

from collections.abc import AsyncIterator
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    status: Literal["ok", "note", "fault"]
    check: str
    message: str
    fix: str | None = None


Findings = AsyncIterator[Finding]
