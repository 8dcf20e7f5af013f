"""Lets a hook decide in its own process: when the daemon is away, and for holds, which must outlast a restart."""

from __future__ import annotations

import gc
import json
import os
import sys
import time
from contextlib import suppress

from outrider.core.errors import StoreError
from outrider.guard import read_only_lock
from outrider.guard.decide import judge_hook
from outrider.guard.hook_events import HookInput
from outrider.guard.record.store import Record
from outrider.guard.run_context import RunContext
from outrider.host import files, hook_client
from outrider.host.paths import Home, private_folder
from outrider.host.process import caller
from outrider.host.process.own_processes import basics_of, own_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.judged_call import JudgedCall

_POLL_S = 0.05
_DEADLINE_MARGIN_S = 10
_MOST_LOG_BYTES = 1 << 19
_START_DAEMON = (
    "import sys; from outrider.client import daemon_control; from outrider.host.paths import Home;"
    " daemon_control.start(Home(*sys.argv[1:]))"
)


def decide(
    config: str,
    state: str,
    fixed: dict[str, str],
    hook: hook_client.HookCall,
    began: float,
    sandbox: str,
    no_daemon: bool,
) -> bytes:
    """Return what the hook prints. `hook.main` describes `fixed`."""
    home = Home(config, state)
    hook_input = HookInput(
        hook.event, hook.scope, began, os.getppid(), fixed["HOME"], dict(os.environ), hook.data, sandbox
    )
    if sandbox:
        from outrider.host.process.search_path import with_projects_last

        fixed = with_projects_last(fixed)
    os.environ.update(fixed)
    call = judge_hook(home, hook_input, lambda: RunContext.all(home))
    record = Record(home)
    if call.asks_for_lock:
        call.remark = read_only_lock.lock(record, call.entry)
    if call.needs_rescue:
        _settle_with_rescue(record, call, no_daemon)
    elif call.stops:
        _settle(record, call, no_daemon)
    call.conclude()
    call.write_to_record(record)
    _trim_log(record)
    if no_daemon:
        _start_daemon(home)
    return call.answer()


def _settle_with_rescue(record: Record, call: JudgedCall, no_daemon: bool) -> None:
    from outrider.guard.rescue import make_copies
    from outrider.guard.rescue.storage import RescueStore

    copies = RescueStore(call.home)
    if no_daemon and copies.is_untidy():  # Else the daemon does it, and keeps nobody waiting.
        with suppress(OSError):
            copies.tidy()
    make_copies.before_verdict(call)
    if call.stops:
        _settle(record, call, no_daemon)
    make_copies.after_verdict(call)


def _settle(record: Record, call: JudgedCall, no_daemon: bool) -> None:
    """Apply grants to a stopped call. If it is held, wait for the decision."""
    from outrider.guard.stopping import Hold

    hold = Hold(record, call)
    if not hold.open():
        return
    if hold.long_wait:
        import signal

        signal.alarm(int(hold.until - time.time()) + _DEADLINE_MARGIN_S)
    call.write_to_record(record)
    daemon_knows = announce_hold(call)
    if not daemon_knows and hold.decider == "reviewer":
        why = (
            "The daemon, which runs the reviewer, is not there."
            if no_daemon
            else "The daemon gave no answer."
        )
        hold.lapse(why)
        return
    if no_daemon:
        _start_daemon(record.home)
    gc.enable()
    while hold.waits():
        time.sleep(_POLL_S)


def announce_hold(call: JudgedCall) -> bool:
    """Tell the daemon that the call waits. Returns whether it answered."""
    # A reviewer needs our proxy and PATH, but nothing else that the agent's project may have set.
    process = caller.this_process().with_env(basics_of(os.environ))
    parameters = f'"process":{json.dumps(process.fields())}'
    return bool(hook_client.ask(call.home.state, "held", parameters, call.id.encode()))


def _trim_log(record: Record) -> None:
    """Empty SQLite's log once it is long, since with no daemon each hook reads all of it.

    Only a close empties it, and a close waits for the disk, so most hooks do without.
    """
    with suppress(OSError):
        if os.path.getsize(f"{record.files.database}-wal") > _MOST_LOG_BYTES:
            record.close()


def _start_daemon(home: Home) -> None:
    """Start it detached from Cursor's pipes. Of many hooks at once only one does: its child keeps the lock."""
    try:
        lock = files.lock(os.path.join(private_folder(home.private), "waking"))
        if lock is None:
            return
        import subprocess  # Not os.posix_spawn, which has no setsid in conda-forge's Python.

        subprocess.Popen(
            [sys.executable, "-P", "-c", _START_DAEMON, home.config, home.state],
            env=own_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
        os.close(lock)
    except (StoreError, OSError):
        return  # The next hook decides alone too.
