"""What the daemon says of itself. Every client loads this, so it is apart from the other internal replies."""

from __future__ import annotations

from outrider.core.replies.base import Reply


class DaemonStatus(Reply):
    """Which daemon answers."""

    version: str
    pid: int


class Greeting(DaemonStatus):
    """The reply to `daemon.hello`."""

    cramped: bool | None = None  # The daemon has lower hard limits than the caller.
