"""Shows the hosts that `sandbox run` holds, and at a terminal reads the answer."""

import os
import time
from select import select

from outrider.core.errors import UsageError
from outrider.frontends.cli import output
from outrider.frontends.cli.guard.holds import open_record, user_name
from outrider.frontends.cli.streams import STDIN
from outrider.guard import holds
from outrider.guard.record.stopped_calls import APPROVED, DENIED, WAITING
from outrider.guard.record.store import Record
from outrider.host.process.caller import is_agents_shell
from outrider.host.sandbox import explain
from outrider.host.sandbox.terminal import Relay

_POLL_S = 0.1
_LINE_BYTES = 4096
_CHOICES = "Type y to allow it, a to allow it and remember that for this repository, or n to refuse it."


def ask(relay: Relay, hold_id: str, host: str) -> None:
    output.print_note(f"outrider: {explain.held_host(hold_id, host)}")
    # An agent may be able to type in its own terminal.
    if relay.has_keyboard and not is_agents_shell(os.environ):
        _read_answer(relay, hold_id)


def _read_answer(relay: Relay, hold_id: str) -> None:
    """Wait for the answer here, unless it comes from elsewhere first, or nothing waits for it any more."""
    with open_record() as record:
        if not _waits(record, hold_id):
            return
        output.print_note(_CHOICES)
        while relay.is_running() and _waits(record, hold_id):
            if not select([STDIN], [], [], _POLL_S)[0]:
                continue
            typed = os.read(STDIN, _LINE_BYTES).decode(errors="replace")
            if not typed:
                return
            try:
                _decide(record, hold_id, typed.strip().lower())
            except UsageError as error:
                output.print_note(error.cause)


def _waits(record: Record, hold_id: str) -> bool:
    held = holds.find(record, hold_id)
    return held.state == WAITING and held.until > time.time()


def _decide(record: Record, hold_id: str, answer: str) -> None:
    if answer in ("a", "always"):
        holds.remember(record, hold_id, user_name())
    elif answer in ("y", "yes"):
        holds.decide(record, holds.find(record, hold_id), APPROVED, user_name())
    elif answer in ("n", "no"):
        holds.decide(record, holds.find(record, hold_id), DENIED, user_name())
    else:
        raise UsageError(_CHOICES)
