"""New keys for mutual TLS within one cluster."""

import datetime
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security

# Dask's own certificate starts to be valid at this second, so a host whose clock is behind rejects it.
_VALID_AROUND_NOW = datetime.timedelta(days=365)


def new_keys() -> Security:
    return _for_every_role(*_certificate_and_key())


@contextmanager
def new_keys_in(shared: Path) -> Iterator[Security]:
    """In a folder for their owner alone. dask-jobqueue would leave their removal to the garbage collector."""
    with tempfile.TemporaryDirectory(dir=shared) as folder:
        paths = Path(folder, "cert.pem"), Path(folder, "key.pem")
        for path, text in zip(paths, _certificate_and_key(), strict=True):
            path.write_text(text)
        yield _for_every_role(*map(str, paths))


def _for_every_role(certificate: str, key: str) -> Security:
    own: dict[str, str] = {}
    for role in ("scheduler", "worker", "client"):
        own |= {f"tls_{role}_cert": certificate, f"tls_{role}_key": key}
    return Security(require_encryption=True, tls_ca_file=certificate, **own)


def _certificate_and_key() -> tuple[str, str]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=bigclust")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _VALID_AROUND_NOW,
        not_valid_after=now + _VALID_AROUND_NOW,
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem).decode(), secret.decode()
