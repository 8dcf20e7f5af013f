"""The diffs that a role has sent, and how the other side answered each."""

from __future__ import annotations

from collections import deque

from outrider.pair.channel import Channel, other_role
from outrider.pair.inbox import Inbox
from outrider.pair.messages import PairMessage

# The user reviews after the ack, so a diff stays under watch until this many have followed it.
WATCHED_DIFFS = 20


class SentDiff:
    """A diff's message, with its `answer`: `ack`, `error`, or empty if there is none yet."""

    __slots__ = ("answer", "message")

    def __init__(self, message: PairMessage) -> None:
        self.message = message
        self.answer = ""


def history(channel: Channel, sender: str) -> list[SentDiff]:
    """All of the sender's diffs, oldest first. An answer with no `ref` is for the oldest diff still open."""
    diffs = [SentDiff(message) for message in Inbox(channel, other_role(sender)).messages("diff")]
    if not diffs:
        return []
    index_by_seq = {diff.message.seq: index for index, diff in enumerate(diffs)}
    oldest_open = 0
    for reply in Inbox(channel, sender).messages("ack", "error"):
        if reply.ref in index_by_seq:
            index = index_by_seq[reply.ref]
            diffs[index].answer = reply.type
            oldest_open = max(oldest_open, index + 1)
        elif not reply.ref and oldest_open < len(diffs) and diffs[oldest_open].message.ts <= reply.ts:
            diffs[oldest_open].answer = reply.type
            oldest_open += 1
    return diffs


def recent_diffs(channel: Channel, sender: str) -> list[PairMessage]:
    """The sender's diffs that are still under watch, oldest first."""
    return list(deque(Inbox(channel, other_role(sender)).messages("diff"), WATCHED_DIFFS))
