"""Encrypting a file, for a hand-over that passes through a place where anyone can read it."""

import hashlib
import os
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from outrider.core import limits
from outrider.core.errors import StoreError

_SALT_BYTES = 16
_TAG_BYTES = 16
_KEY_BYTES = 32
_NONCE_BYTES = 12


def encrypt(source: str, target: str, secret: str) -> None:
    """Write a random salt, then the tag, then the file under AES-256-GCM."""
    salt = os.urandom(_SALT_BYTES)
    encryptor = _cipher(secret, salt).encryptor()
    with open(source, "rb") as plain, open(target, "wb") as encrypted:
        encrypted.seek(_SALT_BYTES + _TAG_BYTES)
        _copy(plain, encrypted, encryptor)
        encryptor.finalize()
        encrypted.seek(0)
        encrypted.write(salt + encryptor.tag)


def decrypt(source: str, target: str, secret: str) -> None:
    """Reverse `encrypt`. If this raises, what it wrote to `target` must not be used."""
    with open(source, "rb") as encrypted, open(target, "wb") as plain:
        salt = encrypted.read(_SALT_BYTES)
        tag = encrypted.read(_TAG_BYTES)
        decryptor = _cipher(secret, salt).decryptor()
        _copy(encrypted, plain, decryptor)
    try:
        decryptor.finalize_with_tag(tag)
    except (InvalidTag, ValueError):
        raise StoreError(
            f"{source} is damaged, or was encrypted with another CURSOR_API_KEY.",
            "Use the key that wrote it, or start the work again.",
        ) from None


def _cipher(secret: str, salt: bytes) -> Cipher[modes.GCM]:
    derived = hashlib.scrypt(secret.encode(), salt=salt, n=2**14, r=8, p=1, dklen=_KEY_BYTES + _NONCE_BYTES)
    key = derived[:_KEY_BYTES]
    nonce = derived[_KEY_BYTES:]
    return Cipher(algorithms.AES(key), modes.GCM(nonce))


def _copy(source: IO[bytes], target: IO[bytes], through: CipherContext) -> None:
    while chunk := source.read(limits.MIB):
        target.write(through.update(chunk))
