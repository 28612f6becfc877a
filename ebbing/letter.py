"""A dead letter as it is listed."""

from typing import Literal

from ebbing.schemas import DeadLetter

State = Literal["open", "applied", "erased"]


class Letter(DeadLetter):
    state: State = "open"
    """Only an open letter keeps its record."""
