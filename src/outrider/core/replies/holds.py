"""What waits for a person's decision. docs/guard.md describes holds and exceptions."""

from __future__ import annotations

from outrider.core.replies.base import Reply


class Hold(Reply):
    """A held call, or a request for an exception, as `outrider guard holds --json` prints it."""

    id: str
    kind: str  # hold or exception
    decider: str
    rule: str
    title: str  # The call.
    reason: str  # The rule's.
    request: str | None  # The reason given by whoever asks for an exception.
    workspace: str
    conversation: str
    run: str
    permission_mode: str
    at: float
    until: float  # When the agent stops waiting.
    agent_waits: bool
