"""How to reach Kafka."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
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
    TransactionalIdAuthorizationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

from ebbing.schemas import MAX_RECORD_BYTES, Invalid, Misconfigured, Unavailable

from .oauth import NoToken, Tokens
from .tls import tls_fault

_PROBE_MS = 5_000
_REFUSALS = (
    AuthenticationFailedError,
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    TopicAuthorizationFailedError,
    TransactionalIdAuthorizationFailed,
)


@dataclass(frozen=True)
class Connection:
    servers: tuple[str, ...]
    tls: ssl.SSLContext | None = None
    mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tokens: Tokens | None = None

    def options(self) -> dict[str, Any]:
        """For any aiokafka client."""
        protocol = ("SASL_" if self.username or self.tokens else "") + ("SSL" if self.tls else "PLAINTEXT")
        return {
            "bootstrap_servers": list(self.servers),
            "client_id": "ebbing",
            "security_protocol": protocol,
            "ssl_context": self.tls,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
            "sasl_oauth_token_provider": self.tokens,
        }


@asynccontextmanager
async def reaching_kafka(timeout: float | None = 30) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise Unavailable("Kafka's client gave up a call") from None  # it would end our task in silence
    except MessageSizeTooLargeError:
        raise Invalid(
            f"the record is larger than its topic allows (at most {MAX_RECORD_BYTES} bytes)"
        ) from None
    except _REFUSALS as error:
        raise Misconfigured(f"Kafka refused us: {error}") from error
    except (KafkaError, OSError) as error:
        raise Unavailable(f"Kafka is unavailable ({str(error) or type(error).__name__})") from error


def _login_fault(connection: Connection, error: Exception) -> str | None:
    tokens = connection.tokens
    match error:
        case SaslAuthenticationFailed() if tokens:
            return f"refused the token: check {tokens.settings}"
        case SaslAuthenticationFailed():
            return (
                "refused the login: "
                "check EBBING_KAFKA_USERNAME, EBBING_KAFKA_PASSWORD and EBBING_KAFKA_MECHANISM"
            )
        case UnsupportedSaslMechanismError():
            return "does not offer this SASL mechanism: check EBBING_KAFKA_MECHANISM"
        case IllegalSaslStateError():
            setting = "EBBING_KAFKA_MECHANISM" if tokens else "EBBING_KAFKA_USERNAME"
            return f"takes no login on this port: use its SASL port, or unset {setting}"
    return None


async def _fault(connection: Connection, host: str, port: int) -> str | None:
    """Why this broker, though it is up, will never let us in."""
    options = connection.options()
    del options["bootstrap_servers"]
    try:
        link = await create_conn(host, port, request_timeout_ms=_PROBE_MS, **options)
    except NoToken as error:
        kind = Misconfigured if error.lasting else Unavailable
        raise kind(f"cannot log in to Kafka: {error.reason}") from None
    except (KafkaError, OSError) as error:
        return _login_fault(connection, error) or await tls_fault(host, port, connection.tls)
    try:
        await link.send(MetadataRequest([]))
    except (KafkaError, OSError) as error:
        # A SASL listener tells anyone its versions, and hangs up at the first real question.
        if isinstance(error, KafkaError) and not (connection.username or connection.tokens):
            return "wants a login: set EBBING_KAFKA_USERNAME and EBBING_KAFKA_PASSWORD, or use OAUTHBEARER"
    finally:
        link.close()
    return None


async def diagnose(connection: Connection, brokers: Iterable[tuple[str, int]]) -> None:
    """aiokafka reports a wrong password or certificate as an outage, which callers would wait out for ever."""
    for host, port in brokers:
        if fault := await _fault(connection, host, port):
            raise Misconfigured(f"Kafka at {host}:{port} {fault}") from None


async def started(client: Any, close: Any, connection: Connection) -> Any:
    """Start an aiokafka client, and leave no connection behind if that fails."""
    try:
        async with reaching_kafka():
            await client.start()
    except Unavailable:
        await close()
        await diagnose(
            connection, [(host, port) for host, port, _ in collect_hosts(list(connection.servers))]
        )
        raise
    except BaseException:
        await close()
        raise
    return client
