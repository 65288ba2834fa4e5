"""TLS certificates and node keys."""

import ipaddress
import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509 import verification

from fcpfl_app.base.errors import InputError
from fcpfl_app.privacy import masks

_LIFETIME = timedelta(days=5 * 365)
_USES = dict.fromkeys(
    ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement"), False
) | dict.fromkeys(("encipher_only", "decipher_only"), False)


@dataclass(frozen=True)
class Identity:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    def write(self, stem: Path, *, with_key: bool = True) -> None:
        stem.with_suffix(".crt").write_bytes(self.certificate.public_bytes(pem.Encoding.PEM))
        if with_key:
            write_secret(stem.with_suffix(".key"), _private(self.key, pem.PrivateFormat.PKCS8))


def _private(key: ec.EllipticCurvePrivateKey, form: pem.PrivateFormat) -> bytes:
    return key.private_bytes(pem.Encoding.PEM, form, pem.NoEncryption())


def write_secret(path: Path, content: bytes) -> None:
    """Never over an existing file, and never readable by others, even for a moment."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)


def _subject(host: str) -> x509.DNSName | x509.IPAddress:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def issue(host: str | None, authority: Identity | None = None) -> Identity:
    """A server's identity, signed by `authority`. With no host, a new authority's."""
    key, now = ec.generate_private_key(ec.SECP384R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN=fcpfl {'server' if host else 'authority'}")
    signer = authority.key if authority else key
    uses = x509.KeyUsage(digital_signature=True, key_cert_sign=not host, crl_sign=not host, **_USES)
    builder = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(authority.certificate.subject if authority else name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # hospitals' clocks differ
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=not host, path_length=None), critical=True)
        .add_extension(uses, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if host:
        builder = builder.add_extension(x509.SubjectAlternativeName([_subject(host)]), False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), False)
    return Identity(builder.sign(signer, hashes.SHA384()), key)


def check_own(host: str, certificate: Path, key: Path, authority: Path) -> None:
    """A mismatch would otherwise show only as hospitals that cannot connect."""
    try:
        leaf, *chain = x509.load_pem_x509_certificates(certificate.read_bytes())
        store = verification.Store(x509.load_pem_x509_certificates(authority.read_bytes()))
        private = pem.load_pem_private_key(key.read_bytes(), None)
        policy = verification.PolicyBuilder().store(store)
        policy.build_server_verifier(_subject(host)).verify(leaf, chain)
    except (OSError, ValueError, TypeError, verification.VerificationError) as error:
        raise InputError(
            f"{certificate}, {key} and {authority} do not make a valid identity for {host} "
            f"({error}). Give PEM files, with any intermediates in the first and no passphrase."
        ) from error
    if private.public_key() != leaf.public_key():
        raise InputError(f"{key} is not the key of {certificate}. Give the matching one.")


def make_node_key(path: Path) -> Path:
    """P-384 in OpenSSH's format, which Flower requires. It returns the public half."""
    if path.exists():
        raise InputError(f"{path} exists. To replace it, have it revoked and then delete it.")
    key, public = ec.generate_private_key(ec.SECP384R1()), path.with_suffix(".pub")
    line = key.public_key().public_bytes(pem.Encoding.OpenSSH, pem.PublicFormat.OpenSSH)
    public.write_bytes(line + b"\n")
    write_secret(path, _private(key, pem.PrivateFormat.OpenSSH))
    return public


def fingerprint(path: Path) -> str:
    """Of a public key, to be compared over the telephone."""
    try:
        content = path.read_bytes()
        if b"PRIVATE KEY" in content:
            raise InputError(
                f"{path} is a private key, which must never leave its hospital. Have the hospital "
                "make a new one, and send node.pub."
            )
        key = pem.load_ssh_public_key(content)
    except (OSError, ValueError, UnsupportedAlgorithm) as error:
        raise InputError(f"{path} is not a public key ({error}). Give the node.pub.") from error
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise InputError(f"{path} is not an ECDSA key. Make one with fcpfl deploy keygen.")
    return masks.fingerprint(masks.public_text(key))
