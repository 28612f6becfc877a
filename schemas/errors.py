"""One error root. `code` is what a reply carries; `retryable` says whether waiting can help."""

from typing import ClassVar, Literal

from pydantic import ValidationError

ErrorCode = Literal["invalid", "not_found", "deadline_exceeded", "unavailable", "turn_failed"]


class EbbingError(Exception):
    code: ClassVar[ErrorCode] = "unavailable"
    retryable: ClassVar[bool] = False


class Invalid(EbbingError):
    """The input is wrong, and sending it again will not help."""

    code = "invalid"


class NotFound(EbbingError):
    code = "not_found"


class DeadlineExceeded(EbbingError):
    code = "deadline_exceeded"
    retryable = True


class Unavailable(EbbingError):
    """A dependency is down or overloaded."""

    retryable = True


class TurnFailed(EbbingError):
    """The turn cannot be processed, however long we wait."""

    code = "turn_failed"


class Misconfigured(EbbingError):
    """The deployment cannot start as it is set up."""


ERRORS: dict[ErrorCode, type[EbbingError]] = {
    error.code: error for error in (Invalid, NotFound, DeadlineExceeded, Unavailable, TurnFailed)
}


def describe(error: ValidationError) -> str:
    """Name each bad field and why, without its value, which may be a user's text."""
    faults = error.errors(include_input=False, include_url=False)[:5]
    return "; ".join(f"{'.'.join(map(str, f['loc'])) or 'record'}: {f['msg']}" for f in faults)
