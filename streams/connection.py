"""How to reach Kafka."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka.errors import (
    AuthenticationFailedError,
    KafkaError,
    MessageSizeTooLargeError,
    TopicAuthorizationFailedError,
)

from ebbing.schemas import MAX_RECORD_BYTES, Invalid, Misconfigured, Unavailable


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
    except (AuthenticationFailedError, TopicAuthorizationFailedError) as error:
        raise Misconfigured(f"Kafka refused us: {error}") from error
    except (KafkaError, OSError) as error:
        raise Unavailable(f"Kafka is unavailable ({str(error) or type(error).__name__})") from error


async def started(client: Any, close: Any) -> Any:
    """Start an aiokafka client, and leave no connection behind if that fails."""
    try:
        async with reaching_kafka():
            await client.start()
    except BaseException:
        await close()
        raise
    return client
