"""The same servers in Docker, through testcontainers."""

import secrets
from collections.abc import Callable
from contextlib import closing, suppress

import docker
from docker.errors import DockerException, NotFound
from testcontainers.core.container import DockerContainer

from . import kafka, weaviate
from .installs import KAFKA_VERSION, WEAVIATE_VERSION
from .servers import HOST, free_ports, wait_until

KAFKA_IMAGE = f"apache/kafka:{KAFKA_VERSION}"
WEAVIATE_IMAGE = f"semitechnologies/weaviate:{WEAVIATE_VERSION}"


def docker_answers() -> bool:
    try:
        with closing(docker.from_env(timeout=5)) as client:
            return bool(client.ping())
    except (DockerException, OSError):
        return False


class _Container:
    def __init__(self, image: str, env: dict[str, str], ports: dict[int, int], ready: Callable[[], bool]):
        self._container = DockerContainer(image).with_envs(**env)
        # `with_bind_ports` would publish on every interface.
        self._container.ports = {str(inside): (HOST, outside) for inside, outside in ports.items()}
        self._ready = ready

    def start(self) -> None:
        self._container.start()
        wait_until(self._ready, self._container.image, self._log)

    def kill(self) -> None:
        with suppress(NotFound):
            self._container.stop()

    def _log(self) -> str:
        return b"".join(self._container.get_logs()).decode(errors="replace")


class KafkaContainer(_Container):
    def __init__(self) -> None:
        port = free_ports()[0]
        self.address = f"{HOST}:{port}"
        # The broker reaches itself at the advertised address, so the port is the same inside and out.
        properties = kafka.PROPERTIES | {
            "controller.quorum.voters": f"1@{HOST}:9093",
            "listeners": f"PLAINTEXT://:{port},CONTROLLER://{HOST}:9093",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
        }
        env = {f"KAFKA_{key.upper().replace('.', '_')}": str(value) for key, value in properties.items()}
        super().__init__(KAFKA_IMAGE, env, {port: port}, lambda: kafka.READY_LINE in self._log())


class WeaviateContainer(_Container):
    def __init__(self) -> None:
        port, self.grpc_port, *_ = free_ports()
        self.url = f"http://{HOST}:{port}"
        self.api_key = secrets.token_hex(16)
        env = weaviate.environment(self.api_key) | {"PERSISTENCE_DATA_PATH": "/var/lib/weaviate"}
        ports = {8080: port, 50051: self.grpc_port}
        super().__init__(WEAVIATE_IMAGE, env, ports, lambda: weaviate.is_ready(self.url))
