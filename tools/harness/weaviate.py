"""One Weaviate node that requires an API key."""

import secrets
from pathlib import Path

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
    name = "weaviate"

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)
        self._port, self.grpc_port, *_ = free_ports()
        self._cluster_ports = free_ports()
        self.url = f"http://{HOST}:{self._port}"
        self.api_key = secrets.token_hex(16)
        self.data_dir = self.folder / "weaviate-data"

    def _prepare(self) -> list[str | Path]:
        return [weaviate_program(), "--host", HOST, "--port", str(self._port), "--scheme", "http"]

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
        }

    def _ready(self) -> bool:
        return is_ready(self.url)
