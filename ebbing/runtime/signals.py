"""Turns SIGTERM and SIGINT into an event, so that a server closes in order."""

import asyncio
import signal
from collections.abc import Iterable


def stop_on_signal(numbers: Iterable[int] = (signal.SIGTERM, signal.SIGINT)) -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in numbers:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop
