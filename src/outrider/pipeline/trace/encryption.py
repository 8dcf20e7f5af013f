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


def encrypt(source: str, target: str, secret: str) -> None:
    """Write a random salt, then the tag, then the file under AES-256-GCM."""
    salt = os.urandom(_SALT_BYTES)
    encryptor = _cipher(secret, salt).encryptor()
    with open(source, "rb") as plain, open(target, "wb") as hidden:
        hidden.seek(_SALT_BYTES + _TAG_BYTES)
        _copy(plain, hidden, encryptor)
        encryptor.finalize()
        hidden.seek(0)
        hidden.write(salt + encryptor.tag)


def decrypt(source: str, target: str, secret: str) -> None:
    """If this raises, what it wrote to `target` must not be used."""
    with open(source, "rb") as hidden, open(target, "wb") as plain:
        salt, tag = hidden.read(_SALT_BYTES), hidden.read(_TAG_BYTES)
        decryptor = _cipher(secret, salt).decryptor()
        _copy(hidden, plain, decryptor)
    try:
        decryptor.finalize_with_tag(tag)
    except (InvalidTag, ValueError):
        raise StoreError(
            f"{source} is damaged, or was encrypted with another CURSOR_API_KEY.",
            "Use the key that wrote it, or start the work again.",
        ) from None


def _cipher(secret: str, salt: bytes) -> Cipher[modes.GCM]:
    derived = hashlib.scrypt(secret.encode(), salt=salt, n=2**14, r=8, p=1, dklen=44)
    key, nonce = derived[:32], derived[32:]
    return Cipher(algorithms.AES(key), modes.GCM(nonce))


def _copy(source: IO[bytes], target: IO[bytes], through: CipherContext) -> None:
    while chunk := source.read(limits.MIB):
        target.write(through.update(chunk))
