"""One Kafka node in KRaft mode."""

import base64
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from .installs import kafka_classpath, run
from .servers import HOST, Server, free_ports

READY_LINE = "Kafka Server started"
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL"
    ),
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 4,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "auto.create.topics.enable": "false",
    # Tests watch retention and compaction happen.
    "log.retention.check.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.segment.delete.delay.ms": 500,
    "log.initial.task.delay.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}
_QUICK_FAILOVER = {
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "replica.lag.time.max.ms": 5000,
}
_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_SECURITY = "org.apache.kafka.common.security"


class KafkaServer(Server):
    """`properties` override the broker's settings.

    With `sasl`, the broker also listens at `sasl_address` (SASL_PLAINTEXT) and `sasl_ssl_address` (SASL_SSL,
    trusted through `ca_file`), and takes `user` and `password` by PLAIN or either SCRAM mechanism.
    """

    name = "kafka"

    def __init__(
        self, folder: Path | str, properties: Mapping[str, object] | None = None, sasl: bool = False
    ) -> None:
        super().__init__(folder)
        self.properties = dict(properties or {})
        self.sasl = sasl
        self.address, self._controller, self.sasl_address, self.sasl_ssl_address = (
            f"{HOST}:{port}" for port in free_ports()
        )
        self.user, self.password = "ebbing", secrets.token_hex(16)
        self.log_dir = self.folder / "kafka-data"
        self.ca_file = self.folder / "kafka-ca.pem"
        self._keystore = self.folder / "kafka.p12"
        self._cluster_id = _cluster_id()
        self._jvm = ["-Xmx512m"]

    def join(self, nodes: Sequence[Self]) -> None:
        """Before the first start, become one of `nodes`, each of which is a broker and a controller."""
        copies = min(3, len(nodes))
        voters = (f"{number}@{node._controller}" for number, node in enumerate(nodes, 1))
        self._cluster_id = nodes[0]._cluster_id
        self._jvm = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        self.properties = {
            "node.id": nodes.index(self) + 1,
            "controller.quorum.voters": ",".join(voters),
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": max(1, copies - 1),
            "transaction.state.log.num.partitions": 4,
            **_QUICK_FAILOVER,
            **self.properties,
        }

    def add_listeners(
        self, protocols: Mapping[str, str], addresses: Mapping[str, str], advertised: Mapping[str, str]
    ) -> None:
        """Each mapping goes by a listener's name."""
        settings = self._settings()
        for key, separator, more in [
            ("listener.security.protocol.map", ":", protocols),
            ("listeners", "://", addresses),
            ("advertised.listeners", "://", advertised),
        ]:
            added = (f",{name.upper()}{separator}{value}" for name, value in more.items())
            self.properties[key] = f"{settings[key]}{''.join(added)}"

    def _prepare(self) -> list[str | Path]:
        java: list[str | Path] = ["java", *self._jvm, "-cp", kafka_classpath()]
        config = self.folder / "kafka.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._settings().items()))
        if self.sasl and not self.ca_file.exists():
            self._make_certificate()
        if not (self.log_dir / "meta.properties").exists():
            # The quick compiler alone starts the short-lived formatter sooner.
            formatter = ["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format"]
            run(
                *java, *formatter, "-t", self._cluster_id, "-c", config, *self._scram_users(), cwd=self.folder
            )
        return [*java, "kafka.Kafka", config]

    def _ready(self) -> bool:
        return READY_LINE in self._log()

    def _settings(self) -> dict[str, object]:
        listeners = f"PLAINTEXT://{self.address}"
        if self.sasl:
            listeners += f",SASL_PLAINTEXT://{self.sasl_address},SASL_SSL://{self.sasl_ssl_address}"
        return {
            **PROPERTIES,
            "controller.quorum.voters": f"1@{self._controller}",
            "listeners": f"{listeners},CONTROLLER://{self._controller}",
            "advertised.listeners": listeners,
            "log.dirs": self.log_dir,
            **(self._sasl_settings() if self.sasl else {}),
            **self.properties,
        }

    def _sasl_settings(self) -> dict[str, object]:
        logins = {
            "PLAIN": f'{_SECURITY}.plain.PlainLoginModule required user_{self.user}="{self.password}";',
            **dict.fromkeys(_SCRAM, f"{_SECURITY}.scram.ScramLoginModule required;"),
        }
        return {
            "sasl.enabled.mechanisms": ",".join(logins),
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": self._keystore,
            "ssl.keystore.password": self.password,
            **{
                f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": login
                for listener in ("sasl_plaintext", "sasl_ssl")
                for mechanism, login in logins.items()
            },
        }

    def _scram_users(self) -> list[str]:
        credentials = f"[name={self.user},password={self.password}]"
        return [f"--add-scram={mechanism}={credentials}" for mechanism in _SCRAM if self.sasl]

    def _make_certificate(self) -> None:
        keytool = ["keytool", "-keystore", str(self._keystore), "-storepass", self.password]
        subject = ["-dname", "CN=localhost", "-ext", f"san=ip:{HOST},dns:localhost"]
        run(*keytool, "-genkeypair", "-keyalg", "EC", *subject, cwd=self.folder)
        run(*keytool, "-exportcert", "-rfc", "-file", self.ca_file, cwd=self.folder)


def _cluster_id() -> str:
    # The fixed first byte keeps the id from starting with "-", which would read as an option.
    return base64.urlsafe_b64encode(b"e" + secrets.token_bytes(15)).decode().rstrip("=")
