"""A subworker with no work, for tests of the process itself. A spawned process must be able to import it."""

import asyncio
from socket import socket

from ebbing.runtime.cluster.subworker import reporting
from ebbing.runtime.health import Health


def report_then_wait(link: socket) -> None:
    async def work() -> None:
        async with reporting(link) as announce:
            announce(lambda: Health(parts={"recall": True}, metrics="retries_total 3\n"))
            await asyncio.Event().wait()

    asyncio.run(work())
