"""A signed head of the chain. The newest is kept outside the database; an exported one is a checkpoint."""

import json
import time
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from outrider.core.errors import BrokenRecord
from outrider.host import files

SEED_BYTES = 32
_HEAD_BYTES = 4096


class SignedHead(NamedTuple):
    """The chain's last entry at some time. `key` is the public key, in hex."""

    seq: int
    hash: str
    ts_ms: int
    key: str
    signature: str = ""

    def message(self) -> bytes:
        return f"outrider-record-1 {self.seq} {self.hash} {self.ts_ms}".encode(errors="replace")

    def is_genuine(self) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key))
            key.verify(bytes.fromhex(self.signature), self.message())
        except (InvalidSignature, ValueError):
            return False
        return True

    def save(self, path: str) -> None:
        files.write_whole(path, json.dumps(self._asdict()).encode())


class Key:
    """The record's Ed25519 signing key."""

    def __init__(self, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = self._private.public_key().public_bytes_raw().hex()

    def sign(self, seq: int, hash: str) -> SignedHead:
        head = SignedHead(seq, hash, int(time.time() * 1000), self.public)
        return head._replace(signature=self._private.sign(head.message()).hex())


def read_key(path: str) -> Key | None:
    seed = _read(path)
    if seed is not None and len(seed) != SEED_BYTES:
        raise BrokenRecord(f"{path} is not a signing key.", "Restore it from a backup.")
    return None if seed is None else Key(seed)


def read_head(path: str) -> SignedHead | None:
    data = _read(path)
    if data is None:
        return None
    try:
        head = SignedHead(**json.loads(data.decode("utf-8-sig")))
    except (ValueError, TypeError, RecursionError):
        head = None
    if head is None or not _is_well_formed(head):
        raise BrokenRecord(
            f"{path} is not a signed head of the record.",
            "Restore it, or give a file from `guard export --checkpoint`.",
        )
    return head


def _is_well_formed(head: SignedHead) -> bool:
    """Whether its fields have their types, and its seq is one that SQLite can hold."""
    return tuple(map(type, head)) == (int, str, int, str, str) and 0 <= head.seq < 2**63


def _read(path: str) -> bytes | None:
    try:
        return files.read_if_there(path, _HEAD_BYTES)
    except OSError as error:
        raise BrokenRecord(
            f"Cannot read {path}: {error.strerror}.", "Check its path and permissions."
        ) from None
