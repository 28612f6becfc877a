"""The two answers to a failure: wait for an outage, and set a poison record aside."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import ParamSpec, TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential_jitter

from ebbing.schemas import EbbingError, Misconfigured, Unavailable

from . import metrics

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger("ebbing")


def _report_wait(state: RetryCallState) -> None:
    metrics.RETRIES.inc()
    if state.outcome and state.attempt_number % 12 == 2:
        log.warning("waiting (attempt %d): %s", state.attempt_number, state.outcome.exception())


def _retrying(*kinds: type[EbbingError]) -> AsyncRetrying:
    return AsyncRetrying(
        retry=retry_if_exception_type(kinds),
        wait=wait_exponential_jitter(multiplier=0.05, max=5, jitter=0.2),
        before_sleep=_report_wait,
    )


async def patiently(action: Callable[P, Awaitable[R]], *args: P.args, **kwargs: P.kwargs) -> R:
    """Retry for as long as the outage lasts. A key that is revoked while we run is an outage too."""
    return await _retrying(Unavailable, Misconfigured)(action, *args, **kwargs)


async def once_reachable(action: Callable[P, Awaitable[R]], *args: P.args, **kwargs: P.kwargs) -> R:
    """For start-up: wait for a dependency that is down, but not for one that is set up wrongly."""
    return await _retrying(Unavailable)(action, *args, **kwargs)


def explained(error: BaseException) -> str:
    """Our errors hold no user text. Another's message might, so only its kind and place are told."""
    if isinstance(error, EbbingError):
        return str(error)
    log.error("unexpected %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return f"internal error ({type(error).__name__})"


async def isolating(
    batch: Sequence[T],
    action: Callable[[Sequence[T]], Awaitable[list[R]]],
    give_up: Callable[[T, str], Awaitable[R]],
) -> list[R]:
    """Halve a failing batch until the item at fault is alone, so that it takes no other with it."""
    try:
        return await patiently(action, batch)
    except Exception as error:  # noqa: BLE001 - whatever the cause, it goes to dead letters with the item
        if len(batch) == 1:
            return [await patiently(give_up, batch[0], explained(error))]
    middle = len(batch) // 2
    return await isolating(batch[:middle], action, give_up) + await isolating(batch[middle:], action, give_up)
