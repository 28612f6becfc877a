"""A throwaway certificate authority."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from .servers import HOST

_SIGNS_CERTIFICATES = x509.KeyUsage(*[False] * 5, True, True, False, False)


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self.file = folder / "authority.pem"
        own = self._unsigned("authority", self._key, 1).add_extension(x509.BasicConstraints(True, None), True)
        self.file.write_bytes(self._signed(own.add_extension(_SIGNS_CERTIFICATES, True)))

    def issue(self, name: str, *, host: str = HOST, days_left: int = 1) -> Path:
        """A PEM file with a key and its certificate."""
        key, file = ec.generate_private_key(ec.SECP256R1()), self._folder / f"{name}.pem"
        names = [x509.IPAddress(ip_address(host)) if host == HOST else x509.DNSName(host)]
        issued = self._unsigned(name, key, days_left).add_extension(x509.SubjectAlternativeName(names), False)
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        file.write_bytes(secret + self._signed(issued))
        return file

    def _unsigned(
        self, name: str, key: ec.EllipticCurvePrivateKey, days_left: int
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=30))
            .not_valid_after(now + timedelta(days=days_left))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        )

    def _signed(self, certificate: x509.CertificateBuilder) -> bytes:
        return certificate.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)
