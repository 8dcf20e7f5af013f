"""Storing the edits behind each diff that was sent, until the channel is removed.

They are stored under a hash of the patch, before the message is sent, so no kill leaves a diff without them.
"""

from __future__ import annotations

import os

from outrider.pair.channel import Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def save(channel: Channel, patch: str, edits: list[list[Any]]) -> None:
    """Store the packed edits. A patch that is sent again by hand, with none, keeps those that it has."""
    if edits or not is_ours(channel, patch):
        channel.save(_name(patch), {"edits": edits})


def packed_edits(channel: Channel, patch: str) -> list[list[Any]]:
    return list(channel.load(_name(patch)).get("edits", []))


def is_ours(channel: Channel, patch: str) -> bool:
    """Whether Outrider sent this patch, and not cursor-pair."""
    return os.path.exists(channel.file(f"outrider/{_name(patch)}"))


def _name(patch: str) -> str:
    from hashlib import sha256  # Slow to load, and `draft` seldom comes here.

    return f"sent/{sha256(patch.encode(errors='replace')).hexdigest()[:32]}"
