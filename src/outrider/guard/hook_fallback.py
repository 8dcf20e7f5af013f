"""The hook deciding in its own process: when the daemon is away, and for holds, which must outlast a restart."""

from __future__ import annotations

import gc
import json
import os
import sys
import time
from contextlib import suppress

from outrider.core.errors import StoreError
from outrider.guard import hook
from outrider.guard.decide import HookInput, JudgedCall, hear
from outrider.guard.record.store import Record
from outrider.guard.run_context import RunContext
from outrider.host import files
from outrider.host.paths import Home, private_folder
from outrider.host.process import caller
from outrider.host.process.own_processes import basics_of, own_environment

_LOOK_S = 0.05
_LOG_BYTES = 1 << 19
_START = (
    "import sys; from outrider.client import daemon_control; from outrider.host.paths import Home;"
    " daemon_control.start(Home(*sys.argv[1:]))"
)


def decide(
    config: str,
    state: str,
    fixed: dict[str, str],
    event: str,
    scope: str,
    began: float,
    data: bytes,
    absent: bool,
) -> bytes:
    home, env = Home(config, state), dict(os.environ)
    os.environ.update(fixed)
    delivery = HookInput(event, scope, began, os.getppid(), fixed["HOME"], env, data)
    case, record = hear(home, delivery, lambda: RunContext.all(home)), Record(home)
    if case.locks:
        from outrider.guard.read_only_lock import lock

        lock(record, case)
    if case.needs_rescue:
        _settle_with_rescue(record, case, absent)
    elif case.stops:
        _settle(record, case, absent)
    case.conclude()
    case.keep(record)
    _trim_log(record)
    if absent:
        _wake_daemon(home)
    return case.answer()


def _settle_with_rescue(record: Record, case: JudgedCall, absent: bool) -> None:
    from outrider.guard.rescue import make_copies
    from outrider.guard.rescue.storage import Shelf

    shelf = Shelf(case.home)
    if absent and shelf.is_untidy():  # Else the daemon does it, and keeps nobody waiting.
        with suppress(OSError):
            shelf.tidy()
    make_copies.before_verdict(case)
    if case.stops:
        _settle(record, case, absent)
    make_copies.after_verdict(case)


def _settle(record: Record, case: JudgedCall, absent: bool) -> None:
    from outrider.guard.holds import Hold

    hold = Hold(record, case)
    if not hold.open():
        return
    if hold.patient:
        import signal

        signal.alarm(int(hold.until - time.time()) + 10)
    case.keep(record)
    # A reviewer needs our proxy and PATH, but nothing else that the agent's project may have set.
    process = caller.this_process().with_env(basics_of(os.environ))
    parameters = f'"process":{json.dumps(process.fields())}'
    heard = hook.ask(record.home.state, "held", parameters, case.id.encode())
    if not heard and hold.decider == "reviewer":
        hold.lapse(
            "The daemon, which runs the reviewer, is not there." if absent else "The daemon gave no answer."
        )
        return
    if absent:
        _wake_daemon(record.home)
    gc.enable()
    while hold.waits():
        time.sleep(_LOOK_S)


def _trim_log(record: Record) -> None:
    """With no daemon each hook reads all of SQLite's log. Only a close empties it, but that waits for the disk."""
    with suppress(OSError):
        if os.path.getsize(f"{record.files.database}-wal") > _LOG_BYTES:
            record.close()


def _wake_daemon(home: Home) -> None:
    """Detached from Cursor's pipes. Of many hooks at once only one does it: its child keeps the lock."""
    try:
        turn = files.lock(os.path.join(private_folder(home.private), "waking"))
        if turn is None:
            return
        import subprocess  # Not os.posix_spawn, which has no setsid in conda-forge's Python.

        subprocess.Popen(
            [sys.executable, "-P", "-c", _START, home.config, home.state],
            env=own_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[turn],
            start_new_session=True,
        )
        os.close(turn)
    except (StoreError, OSError):
        return  # The next hook decides alone too.
