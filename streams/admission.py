"""Lets a record in or refuses it. A refused record becomes a dead letter, and is then finished."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from ebbing.agents import Outbox, Tasks, explained, patiently, wall_clock, without_secret
from ebbing.schemas import DeadLetter, Fault, Invalid, Reply, ReturnAddress, load_json

from .commit.delivery import Delivery
from .kafka.addressing import return_address
from .kafka.replying import Replier
from .topics import Topics

T = TypeVar("T")
_MAX_CAUSE_CHARS = 1_000
_MOST_SEARCHED_BYTES = 2**16  # searching a megabyte for secrets would hold up every query for a second


class Admission:
    def __init__(self, topics: Topics, outbox: Outbox, replier: Replier, tasks: Tasks) -> None:
        self._topics, self._outbox, self._replier, self._tasks = topics, outbox, replier, tasks

    @contextmanager
    def dead_letter_on_error(self, delivery: Delivery) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - an unreadable record, whatever the cause, must not stop the stream
            self._tasks.start(self._set_aside(delivery, delivery.dead_letter(explained(error))))

    def admit(self, delivery: Delivery, check: Callable[[Any], T]) -> tuple[T, ReturnAddress] | None:
        """Reads a query or a request. None if it is refused, with an error reply if one can be sent."""
        body = None
        try:
            body = load_json(delivery.value)
            address = self._address(delivery, body)
            return check(body), address
        except Invalid as error:
            # A cause can quote a field's name, which is as long as its sender likes.
            self._tasks.start(self._refuse(delivery, body, str(error)[:_MAX_CAUSE_CHARS]))
            return None

    def _address(self, delivery: Delivery, body: Any) -> ReturnAddress:
        return return_address(body, delivery.headers, delivery.origin, self._topics)

    async def _refuse(self, delivery: Delivery, body: Any, cause: str) -> None:
        with suppress(Invalid):  # it asks for a reply where none may go
            await self._replier.attempt(self._address(delivery, body), Reply(error=Fault.of(Invalid(cause))))
        letter = DeadLetter(cause=cause, origin=delivery.origin, at=wall_clock())
        if len(delivery.value or b"") <= _MOST_SEARCHED_BYTES:
            letter = without_secret(delivery.dead_letter(cause))
        await self._set_aside(delivery, letter)

    async def _set_aside(self, delivery: Delivery, letter: DeadLetter) -> None:
        await patiently(self._outbox.dead_letter, letter)
        delivery.finish()
