"""Waiting for a role's messages, with a heartbeat, and giving way to a newer listener."""

from __future__ import annotations

import time

from outrider.pair.channel import Channel
from outrider.pair.inbox import Inbox
from outrider.pair.presence import listeners, present
from outrider.pair.wakeup import watching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.pair.messages import PairMessage

# An agent waits on its newest listener; an older one is its background watch, and steps in only after this.
_PRECEDENCE_S = 2.0
_RETRY_S = 0.01
_LONGEST_SLEEP_S = 3600.0


def listen(
    channel: Channel,
    role: str,
    *,
    timeout_s: float,
    heartbeat_s: float,
    poll_s: float,
    show: Callable[[PairMessage], None],
    note: Callable[[str], None],
) -> bool:
    """Show all waiting messages as soon as there are any. The result is false if none came in time.

    `note` gets a line every `heartbeat_s`, unless that is 0, and one for each damaged message.
    """
    inbox = Inbox(channel, role)
    shown = False

    def deliver(message: PairMessage | None) -> None:
        nonlocal shown
        if message:
            show(message)
            shown = True
        else:
            note("skipped a damaged line")

    start = time.monotonic()
    heartbeat = _Heartbeat(heartbeat_s, note)
    give_way_until = None
    with watching(inbox.path) as sleep, present(channel, role) as my_name:
        while True:
            channel.require_present()
            closed = channel.closed  # This is asked first, so that the last messages are read.
            is_newest = max(listeners(channel, role) or [my_name]) == my_name
            if is_newest or not any(inbox.unread()):
                give_way_until = None
            elif give_way_until is None:
                give_way_until = time.monotonic() + _PRECEDENCE_S
            may_read = give_way_until is None or time.monotonic() >= give_way_until
            has_read = may_read and inbox.consume(deliver)
            if shown:
                return True
            if closed:
                channel.require_open()
            waited_s = time.monotonic() - start
            if waited_s >= timeout_s:
                return False
            next_look_s = max(poll_s, _RETRY_S) if has_read else _RETRY_S
            next_beat_s = heartbeat.beat_if_due(waited_s)
            sleep(min(next_look_s, next_beat_s, timeout_s - waited_s, _LONGEST_SLEEP_S))


class _Heartbeat:
    """Says how long the listener has waited, every `interval_s`. An interval of 0 turns it off."""

    def __init__(self, interval_s: float, note: Callable[[str], None]) -> None:
        self._interval_s = max(interval_s, _RETRY_S) if interval_s else 0
        self._note = note
        self._beats = 0

    def beat_if_due(self, waited_s: float) -> float:
        """Write the note if it is time, and give the seconds until the next."""
        if not self._interval_s:
            return _LONGEST_SLEEP_S
        beats_due, since_last_s = divmod(waited_s, self._interval_s)
        if beats_due > self._beats:
            self._beats = int(beats_due)
            self._note(f"waiting {self._beats * self._interval_s:.10g}s")
        return max(self._interval_s - since_last_s, _RETRY_S)
