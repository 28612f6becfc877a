"""Ebbing's own processes, as an operator would run them."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import psutil
import pytest

from ebbing import Client, Settings, connect

from .servers import HOST, Server, free_ports

EBBING = Path(sys.executable).parent / "ebbing"


def as_environment(settings: Mapping[str, Any]) -> dict[str, str]:
    """`llm_model="x"` becomes EBBING_LLM_MODEL. A name in capitals stands as it is."""
    return {k if k.isupper() else f"EBBING_{k.upper()}": str(v) for k, v in settings.items()}


class Process(Server):
    """`ebbing worker` or `ebbing serve`. `start` returns once it is ready."""

    def __init__(self, folder: Path, name: str, arguments: list[str], env: Mapping[str, str]) -> None:
        self.name, self.env, self.arguments = name, dict(env), arguments
        self.program: list[str | Path] = [EBBING]
        super().__init__(folder)

    def _prepare(self) -> list[str | Path]:
        return [*self.program, *self.arguments]

    def _environment(self) -> dict[str, str]:
        return dict(os.environ) | self.env

    def _ready(self) -> bool:
        return '"ready: ' in self._log() or '"listening on ' in self._log()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.arguments[self.arguments.index('--port') + 1]}"

    @property
    def family(self) -> list[psutil.Process]:
        """Itself, then its recall process if it has one."""
        assert self.process
        itself = psutil.Process(self.process.pid)
        return [itself, *itself.children()]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        family = self.family
        for process in family:
            process.suspend()
        try:
            yield
        finally:
            for process in family:
                process.resume()


class Deployment:
    """Topics and a collection of its own on a cluster, or with no cluster a data folder. It owns its processes."""

    def __init__(self, folder: Path, cluster_env: Mapping[str, str] | None = None, **settings: Any) -> None:
        self.folder = folder
        own: dict[str, Any] = {"data": folder / "data"}
        if cluster_env:
            own = {
                "topic_prefix": f"t{uuid4().hex[:8]}.",
                "partitions": 3,
                "reply_partitions": 2,
                **cluster_env,
            }
        self.env = as_environment(own | settings)
        self._processes: list[Process] = []
        self._numbers = count(1)

    @property
    def settings(self) -> Settings:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.env.items():
                patch.setenv(name, value)
            return Settings.load()

    def topic(self, name: str) -> str:
        return self.settings.topics[name]

    def client(self) -> Client:
        """For `async with`."""
        return connect(self.settings)

    def process(self, *arguments: str, **settings: Any) -> Process:
        """Not yet started."""
        name = f"{arguments[0]}-{next(self._numbers)}"
        self._processes.append(
            Process(self.folder, name, list(arguments), self.env | as_environment(settings))
        )
        return self._processes[-1]

    def worker(self, *roles: str, **settings: Any) -> Process:
        return self.process("worker", *(f"--role={role}" for role in roles), **settings).start()

    def server(self, **settings: Any) -> Process:
        return self.process("serve", "--port", str(free_ports()[0]), **settings).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
