"""The edits behind each diff that was sent, kept until the channel is cleared away.

A record is named after its patch and saved before the message, so no kill can leave a diff without one.
"""

from __future__ import annotations

import os

from outrider.pair.channel import Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def keep(channel: Channel, patch: str, edits: list[list[Any]]) -> None:
    if edits or not is_ours(channel, patch):
        channel.save(_name(patch), {"edits": edits})


def edits(channel: Channel, patch: str) -> list[list[Any]]:
    return list(channel.load(_name(patch)).get("edits", []))


def is_ours(channel: Channel, patch: str) -> bool:
    return os.path.exists(channel.file(f"outrider/{_name(patch)}"))


def _name(patch: str) -> str:
    from hashlib import sha256  # Slow to load, and `draft` seldom comes here.

    return f"sent/{sha256(patch.encode(errors='replace')).hexdigest()[:32]}"
