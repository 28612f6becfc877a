"""A throwaway Kafka and Weaviate: containers where Docker answers, processes elsewhere."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import Reaper

from .containers import KafkaContainer, WeaviateContainer, docker_answers
from .installs import HarnessError, kafka_classpath, weaviate_program, why_no_launcher
from .kafka import KafkaServer
from .weaviate import WeaviateServer


@dataclass(frozen=True)
class Cluster:
    kafka: KafkaServer | KafkaContainer
    weaviate: WeaviateServer | WeaviateContainer

    @property
    def env(self) -> dict[str, str]:
        return {
            "EBBING_KAFKA": self.kafka.address,
            "EBBING_WEAVIATE": self.weaviate.url,
            "EBBING_WEAVIATE_GRPC_PORT": str(self.weaviate.grpc_port),
            "EBBING_WEAVIATE_API_KEY": self.weaviate.api_key,
        }


def why_no_cluster() -> str | None:
    if (reason := why_no_launcher()) and not docker_answers():
        return f"no Docker engine answers, and {reason}"
    return None


@contextmanager
def cluster() -> Iterator[Cluster]:
    if reason := why_no_cluster():
        raise HarnessError(reason)
    with ExitStack() as stack:
        running = _containers() if docker_answers() else _processes(stack)
        servers = (running.kafka, running.weaviate)
        for server in servers:
            # The data is thrown away, so a clean shutdown would only cost time.
            stack.callback(server.kill)
        with ThreadPoolExecutor() as threads:
            for start in [threads.submit(server.start) for server in servers]:
                start.result()
        yield running


def _containers() -> Cluster:
    # The reaper removes containers whose parent died. Two threads must not race to create it.
    if not testcontainers_config.ryuk_disabled:
        Reaper.get_instance()
    return Cluster(KafkaContainer(), WeaviateContainer())


def _processes(stack: ExitStack) -> Cluster:
    # Installed on this thread, where a signal can interrupt a long first build.
    kafka_classpath()
    weaviate_program()
    folder = stack.enter_context(TemporaryDirectory(prefix="ebbing-servers-"))
    return Cluster(KafkaServer(folder), WeaviateServer(folder))
