"""The cryptography of pairwise masking (Bonawitz et al., CCS 2017). It keeps no state.

A site adds a mask for each other site, which that site subtracts, and a private mask whose seed it
shares out among them. docs/explanation/secure-aggregation.md has the protocol.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir  # `cryptography` has no secret sharing
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fcpfl_app.privacy.fixed_point import Words

SEED_BYTES, _NONCE_BYTES = 16, 12
Identity = ec.EllipticCurvePrivateKey  # the node's own key


def public_text(key: ec.EllipticCurvePublicKey) -> str:
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return key.public_bytes(*form).decode()


def fingerprint(public: str) -> str:
    return hashlib.sha256(public.encode()).digest()[:16].hex(" ", 2)


@cache  # every site needs every other's for each sum
def simulated_identity(site: str) -> Identity:
    """No secret, since one machine plays every part. Its masks are as random as a real site's."""
    number = int.from_bytes(hashlib.sha256(site.encode()).digest())
    return ec.derive_private_key(number, ec.SECP384R1())


def derive(secret: bytes, *purpose: object) -> bytes:
    info = hashlib.sha256(json.dumps(["fcpfl masks 1", *purpose], sort_keys=True).encode()).digest()
    return HKDF(hashes.SHA256(), 32, None, info).derive(secret)


def lasting_secret(own: Identity, public: str) -> bytes:
    peer = serialization.load_ssh_public_key(public.encode())
    if not isinstance(peer, ec.EllipticCurvePublicKey):
        raise ValueError("it is not a node's key")
    return own.exchange(ec.ECDH(), peer)


def new_key() -> str:
    """For one attempt at one sum."""
    return x25519.X25519PrivateKey.generate().private_bytes_raw().hex()


def _private(key: str) -> x25519.X25519PrivateKey:
    return x25519.X25519PrivateKey.from_private_bytes(bytes.fromhex(key))


def public_of(key: str) -> str:
    return _private(key).public_key().public_bytes_raw().hex()


def passing_secret(key: str, public: str) -> bytes:
    return _private(key).exchange(x25519.X25519PublicKey.from_public_bytes(bytes.fromhex(public)))


def seal(key: bytes, content: bytes) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    return (nonce + AESGCM(key).encrypt(nonce, content, None)).hex()


def unseal(key: bytes, sealed: str) -> bytes:
    """It raises ValueError unless `sealed` was made with that key."""
    raw = bytes.fromhex(sealed)
    try:
        return AESGCM(key).decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None)
    except InvalidTag as error:
        raise ValueError("it was not sealed by that site for this sum") from error


def _stream(key: bytes, count: int) -> Words:
    """Each key gives one stream only, so the counter can start at zero."""
    cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(cipher.update(bytes(8 * count)), "<i8")


def private_mask(seed: bytes, count: int) -> Words:
    return _stream(derive(seed, "private mask"), count)


def masked(words: Words, seed: bytes, site: str, pair_keys: Mapping[str, bytes]) -> Words:
    """Modulo 2^64, as NumPy's integers wrap."""
    result = words + private_mask(seed, len(words))
    for peer, key in pair_keys.items():
        (np.add if site < peer else np.subtract)(result, _stream(key, len(words)), out=result)
    return result


def split(seed: bytes, threshold: int, sites: Iterable[str]) -> dict[str, bytes]:
    """Shamir's shares, one for each site."""
    names = sorted(sites)
    shares = Shamir.split(threshold, len(names), seed, ssss=False)
    return {name: share for name, (_, share) in zip(names, shares, strict=True)}


def combine(shares: Mapping[str, bytes], sites: Iterable[str]) -> bytes:
    """`sites` are all those among whom the seed was split."""
    number = {name: index for index, name in enumerate(sorted(sites), 1)}
    return Shamir.combine([(number[name], share) for name, share in shares.items()], ssss=False)


def threshold_for(cohort: int) -> int:
    """A majority, so that only one attempt at a sum can ever be unmasked."""
    return cohort // 2 + 1
