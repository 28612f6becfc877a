"""Finds out why TLS failed, which aiokafka reports as it does an outage."""

import asyncio
import socket
import ssl
from contextlib import suppress

from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError

_SECONDS = 5
_ALERT_SECONDS = 1
# OpenSSL's X509_V_ERR codes.
_OUT_OF_DATE = (9, 10)
_OTHER_HOST = (62, 64)


def tls_error_behind(error: BaseException | None) -> ssl.SSLError | None:
    if error is None or isinstance(error, ssl.SSLError):
        return error
    return tls_error_behind(error.__cause__ or error.__context__)


def certificate_fault(error: ssl.SSLCertVerificationError, address_setting: str) -> str:
    reason = error.verify_message.rstrip(".")
    if error.verify_code in _OUT_OF_DATE:
        return f"has a certificate that is out of date ({reason}): renew it, or check this machine's clock"
    if error.verify_code in _OTHER_HOST:
        return f"has a certificate for another host ({reason}): check {address_setting}"
    return f"has a certificate that is not trusted ({reason}): check EBBING_KAFKA_CA_FILE"


def _handshake(host: str, port: int, tls: ssl.SSLContext) -> OSError | None:
    """TLS 1.3 refuses a client after the handshake. Nothing is sent, since a reset would overtake that alert."""
    try:
        with (
            socket.create_connection((host, port), _SECONDS) as plain,
            tls.wrap_socket(plain, server_hostname=host) as secured,
            suppress(TimeoutError),
        ):
            secured.settimeout(_ALERT_SECONDS)
            secured.recv(1)
    except OSError as error:
        return error
    return None


async def _answers_in_plain_text(host: str, port: int) -> bool:
    """It is asked only for its versions, so no login is sent in the clear."""
    try:
        (await create_conn(host, port, request_timeout_ms=_SECONDS * 1000)).close()
    except (KafkaError, OSError):
        return False
    return True


def _is_alert(error: OSError | None) -> bool:
    return isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or "")


async def tls_fault(host: str, port: int, tls: ssl.SSLContext | None) -> str | None:
    """For a broker that could not be talked to. None if TLS is not to blame."""
    error = await asyncio.to_thread(_handshake, host, port, tls or ssl.create_default_context())
    if not tls:
        speaks_tls = not error or isinstance(error, ssl.SSLCertVerificationError) or _is_alert(error)
        return "expects TLS on this port: set EBBING_KAFKA_TLS=true" if speaks_tls else None
    if isinstance(error, ssl.SSLCertVerificationError):
        return certificate_fault(error, "EBBING_KAFKA and the broker's advertised listeners")
    if isinstance(error, ssl.SSLError) and _is_alert(error):
        return _alert_fault(error.reason.partition("ALERT_")[2].lower().replace("_", " "))
    if error and not isinstance(error, ConnectionRefusedError) and await _answers_in_plain_text(host, port):
        return (
            "does not speak TLS on this port: use its TLS port, "
            "or unset EBBING_KAFKA_TLS, EBBING_KAFKA_CA_FILE and EBBING_KAFKA_CERT_FILE"
        )
    return None


def _alert_fault(alert: str) -> str | None:
    if "certificate" in alert or alert == "unknown ca":
        return f"wants a client certificate that it trusts ({alert}): check EBBING_KAFKA_CERT_FILE"
    if alert in ("handshake failure", "protocol version", "insufficient security"):
        return f"refused TLS ({alert}): check its TLS versions and ciphers, and EBBING_KAFKA_CERT_FILE"
    return None
