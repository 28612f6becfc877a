"""How to reach Kafka."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    AuthenticationFailedError,
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    IllegalSaslStateError,
    KafkaError,
    MessageSizeTooLargeError,
    SaslAuthenticationFailed,
    TopicAuthorizationFailedError,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

from ebbing.schemas import MAX_RECORD_BYTES, Invalid, Misconfigured, Unavailable

_PROBE_MS = 5_000
_REFUSALS = (
    AuthenticationFailedError,
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    TopicAuthorizationFailedError,
)
_LOGIN_FAULTS: dict[type[Exception], str] = {
    SaslAuthenticationFailed: (
        "refused the login: check EBBING_KAFKA_USERNAME, EBBING_KAFKA_PASSWORD and EBBING_KAFKA_MECHANISM"
    ),
    UnsupportedSaslMechanismError: "does not offer this SASL mechanism: check EBBING_KAFKA_MECHANISM",
    IllegalSaslStateError: "takes no login on this port: use its SASL port, or unset EBBING_KAFKA_USERNAME",
    ssl.SSLCertVerificationError: (
        "has a certificate that is not trusted for this host: check EBBING_KAFKA_CA_FILE"
    ),
}


@dataclass(frozen=True)
class Connection:
    servers: tuple[str, ...]
    tls: ssl.SSLContext | None = None
    mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def options(self) -> dict[str, Any]:
        """For any aiokafka client."""
        protocol = ("SASL_" if self.username else "") + ("SSL" if self.tls else "PLAINTEXT")
        return {
            "bootstrap_servers": list(self.servers),
            "client_id": "ebbing",
            "security_protocol": protocol,
            "ssl_context": self.tls,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }


@asynccontextmanager
async def reaching_kafka(timeout: float | None = 30) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except MessageSizeTooLargeError:
        raise Invalid(
            f"the record is larger than its topic allows (at most {MAX_RECORD_BYTES} bytes)"
        ) from None
    except _REFUSALS as error:
        raise Misconfigured(f"Kafka refused us: {error}") from error
    except (KafkaError, OSError) as error:
        raise Unavailable(f"Kafka is unavailable ({str(error) or type(error).__name__})") from error


async def _probe(connection: Connection, host: str, port: int) -> None:
    """Raises `Misconfigured` if this broker is up but will never let us in."""
    options = connection.options()
    del options["bootstrap_servers"]
    try:
        link = await create_conn(host, port, request_timeout_ms=_PROBE_MS, **options)
    except tuple(_LOGIN_FAULTS) as error:
        raise Misconfigured(f"Kafka at {host}:{port} {_LOGIN_FAULTS[type(error)]}") from None
    try:
        await link.send(MetadataRequest([]))
    except KafkaError:
        # A SASL listener tells anyone its versions, and hangs up at the first real question.
        if not connection.username:
            raise Misconfigured(
                f"Kafka at {host}:{port} wants a login: set EBBING_KAFKA_USERNAME and EBBING_KAFKA_PASSWORD"
            ) from None
    finally:
        link.close()


async def started(client: Any, close: Any, connection: Connection) -> Any:
    """Start an aiokafka client, and leave no connection behind if that fails."""
    try:
        async with reaching_kafka():
            await client.start()
    except Unavailable:
        await close()
        # aiokafka reports a wrong password as it does an outage, which callers would wait out for ever.
        for host, port, _ in collect_hosts(list(connection.servers)):
            with suppress(KafkaError, OSError):
                await _probe(connection, host, port)
        raise
    except BaseException:
        await close()
        raise
    return client
