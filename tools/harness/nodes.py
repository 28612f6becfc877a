"""Several servers as one cluster, of which any one can be killed and started again."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from .installs import kafka_classpath, weaviate_program
from .kafka import KafkaServer
from .servers import Server
from .weaviate import WeaviateServer

S = TypeVar("S", bound=Server)


@contextmanager
def running(servers: list[S]) -> Iterator[list[S]]:
    """Starts them together, since none is ready before most are up."""
    with ExitStack() as stack:
        for server in servers:
            stack.callback(server.kill)
        with ThreadPoolExecutor(len(servers)) as threads:
            list(threads.map(Server.start, servers))
        yield servers


@contextmanager
def kafka_nodes(
    folder: Path | str, count: int = 3, properties: Mapping[str, object] | None = None
) -> Iterator[list[KafkaServer]]:
    kafka_classpath()
    nodes = [KafkaServer(Path(folder, f"kafka-{number}"), properties) for number in range(1, count + 1)]
    for node in nodes:
        node.join(nodes)
    with running(nodes):
        yield nodes


@contextmanager
def weaviate_nodes(
    folder: Path | str, count: int = 3, env: Mapping[str, str] | None = None
) -> Iterator[list[WeaviateServer]]:
    weaviate_program()
    nodes = [WeaviateServer(Path(folder, f"weaviate-{number}"), env) for number in range(1, count + 1)]
    for node in nodes:
        node.join(nodes)
    with running(nodes):
        yield nodes
