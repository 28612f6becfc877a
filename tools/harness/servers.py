"""A server as a child process that cannot outlive its parent."""

import os
import random
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from .installs import HarnessError

HOST = "127.0.0.1"
START_SECONDS = 120
_STOP_SECONDS = 20

# Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
_BLOCK = 4
_blocks = random.SystemRandom().sample(range(20_000, 32_000, _BLOCK), 12_000 // _BLOCK)


def free_ports() -> range:
    """Four consecutive free ports, never the same twice in one process."""
    while True:
        first = _blocks.pop()
        ports = range(first, first + _BLOCK)
        with suppress(OSError):
            for port in ports:
                with socket.socket() as probe:
                    probe.bind((HOST, port))
            return ports


def wait_until(ready: Callable[[], bool], name: str, log: Callable[[], str]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not ready():
        if time.monotonic() > deadline:
            raise HarnessError(f"{name} was not ready in {START_SECONDS} s:\n{log()[-3000:]}")
        time.sleep(0.1)


class Server(ABC):
    """Ports and data belong to the object: `start` after `stop` or `kill` brings the same server back."""

    name: str

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.output = self.folder / f"{self.name}.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._output_start = 0

    @abstractmethod
    def _prepare(self) -> list[str | Path]:
        """Install and configure the server, and return its command."""

    @abstractmethod
    def _ready(self) -> bool: ...

    def _environment(self) -> dict[str, str]:
        return dict(os.environ)

    def start(self) -> Self:
        if self.process:
            raise HarnessError(f"{self.name} is already started")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        command = self._prepare()
        try:
            self._spawn(command)
            wait_until(self._alive_and_ready, self.name, self._log)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        try:
            if self.process:
                self.process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(_STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        for process in (self._watchdog, self.process):
            if process:
                with process:
                    process.kill()
        self._watchdog = self.process = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _spawn(self, command: list[str | Path]) -> None:
        # A session of its own: on Ctrl-C the clients finish before their servers go.
        with self.output.open("ab") as output:
            self._output_start = output.tell()
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        # The pipe closes however the parent ends, kill -9 included.
        self._watchdog = subprocess.Popen(
            ["sh", "-c", 'read _; kill -9 "$1"', "watchdog", str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _alive_and_ready(self) -> bool:
        if not self.process or self.process.poll() is not None:
            raise HarnessError(f"{self.name} exited while starting:\n{self._log()[-3000:]}")
        return self._ready()

    def _log(self) -> str:
        """What the server has printed since it was last started."""
        return self.output.read_bytes()[self._output_start :].decode(errors="replace")
