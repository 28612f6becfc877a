"""One Weaviate node that requires an API key."""

import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

import httpx

from .installs import weaviate_program
from .servers import HOST, Server, free_ports


def environment(api_key: str) -> dict[str, str]:
    """The gRPC and cluster data ports bind every interface whatever is set, so both need a secret."""
    return {
        "PERSISTENCE_LSM_SEGMENTS_CLEANUP_INTERVAL_HOURS": "1",
        "DISK_USE_READONLY_PERCENTAGE": "100",
        "DISABLE_TELEMETRY": "true",
        "GO_PROFILING_DISABLE": "true",
        "API_BASED_MODULES_DISABLED": "true",
        "AUTOSCHEMA_ENABLED": "false",
        "CLUSTER_HOSTNAME": "node1",
        "CLUSTER_IN_LOCALHOST": "true",
        "CLUSTER_BIND_ADDR": HOST,
        "CLUSTER_ADVERTISE_ADDR": HOST,
        "CLUSTER_BASIC_AUTH_USERNAME": "ebbing",
        "CLUSTER_BASIC_AUTH_PASSWORD": secrets.token_hex(16),
        "RAFT_BOOTSTRAP_EXPECT": "1",
        "RAFT_TIMEOUTS_MULTIPLIER": "1",
        "AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED": "false",
        "AUTHENTICATION_APIKEY_ENABLED": "true",
        "AUTHENTICATION_APIKEY_ALLOWED_KEYS": api_key,
        "AUTHENTICATION_APIKEY_USERS": "ebbing",
    }


def is_ready(url: str) -> bool:
    try:
        return httpx.get(f"{url}/v1/.well-known/ready", timeout=2, trust_env=False).is_success
    except httpx.TransportError:
        return False


class WeaviateServer(Server):
    """`env` overrides the server's environment. A change to it counts from the next start."""

    name = "weaviate"

    def __init__(self, folder: Path | str, env: Mapping[str, str] | None = None) -> None:
        super().__init__(folder)
        self.env = dict(env or {})
        self.port, self.grpc_port, *_ = free_ports()
        self._cluster_ports = free_ports()
        self.url = f"http://{HOST}:{self.port}"
        self.api_key = secrets.token_hex(16)
        self.data_dir = self.folder / "weaviate-data"

    def join(self, nodes: Sequence[Self]) -> None:
        """Before the first start, become one of `nodes`, all of which vote."""
        voters = (f"node{number}:{node._cluster_ports[2]}" for number, node in enumerate(nodes, 1))
        # A node exits unless one of these answers, so the first one up must find itself.
        members = (f"{HOST}:{node._cluster_ports[0]}" for node in nodes)
        self.api_key = nodes[0].api_key
        self.env = {
            "CLUSTER_HOSTNAME": f"node{nodes.index(self) + 1}",
            "CLUSTER_JOIN": ",".join(members),
            "CLUSTER_BASIC_AUTH_PASSWORD": self.api_key,
            "RAFT_JOIN": ",".join(voters),
            "RAFT_BOOTSTRAP_EXPECT": str(len(nodes)),
            "MEMBERLIST_FAST_FAILURE_DETECTION": "true",
            **self.env,
        }

    def backup(self) -> Path:
        """A copy of the data, taken during a clean stop."""
        copy = Path(mkdtemp(prefix="weaviate-backup-", dir=self.folder))
        self.stop()
        shutil.copytree(self.data_dir, copy, dirs_exist_ok=True)
        self.start()
        return copy

    def restore(self, backup: Path) -> None:
        with self._emptied():
            shutil.copytree(backup, self.data_dir)

    def wipe(self) -> None:
        with self._emptied():
            self.data_dir.mkdir()

    @contextmanager
    def _emptied(self) -> Iterator[None]:
        self.kill()
        shutil.rmtree(self.data_dir)
        yield
        self.start()

    def _prepare(self) -> list[str | Path]:
        return [weaviate_program(), "--host", HOST, "--port", str(self.port), "--scheme", "http"]

    def _environment(self) -> dict[str, str]:
        # Nothing is inherited, so that no variable of the caller reconfigures the server.
        gossip, data, raft, raft_rpc = map(str, self._cluster_ports)
        return environment(self.api_key) | {
            "PERSISTENCE_DATA_PATH": str(self.data_dir),
            "GRPC_PORT": str(self.grpc_port),
            "CLUSTER_GOSSIP_BIND_PORT": gossip,
            "CLUSTER_DATA_BIND_PORT": data,
            "RAFT_PORT": raft,
            "RAFT_INTERNAL_RPC_PORT": raft_rpc,
            **self.env,
        }

    def _ready(self) -> bool:
        return is_ready(self.url)
