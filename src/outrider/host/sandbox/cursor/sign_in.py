"""Finds out whether the user's sign-in works inside a sandbox, by having Cursor list its models there."""

import hashlib
import os
import subprocess
import tempfile
import time
from typing import Any

from outrider.core.runtime import Env
from outrider.host import files
from outrider.host.cursor import cli
from outrider.host.paths import Home, private_folder
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.terminate import end_marked
from outrider.host.sandbox.build import empty_workspace, policy_for
from outrider.host.sandbox.cursor import private_home, stand_in
from outrider.host.sandbox.policy import FILES
from outrider.host.sandbox.start import Sandboxed

_TIMEOUT_S = 60
_RETRY_AFTER_S = 600

_failed_at: dict[bytes, float] = {}  # By the conditions of the trial.


def works_inside(home: Home, program: str, env: Env) -> bool:
    """A success is kept until the program or the token changes, and a failure for a while. Blocks."""
    conditions = _conditions(program, env)
    if files.read_if_there(_record(home)) == conditions:
        return True
    if conditions in _failed_at and time.monotonic() - _failed_at[conditions] < _RETRY_AFTER_S:
        return False
    if not _try(home, program, env):
        _failed_at[conditions] = time.monotonic()
        return False
    files.write_whole(_record(home), conditions)
    return True


def forget(home: Home) -> None:
    """For when a run inside has been signed out after all."""
    files.remove(_record(home))


def _record(home: Home) -> str:
    return os.path.join(home.state, "sandbox", "sign-in")


def _conditions(program: str, env: Env) -> bytes:
    parts = (os.path.realpath(program), os.stat(program).st_mtime_ns, private_home.access_token(env))
    return hashlib.sha256(ascii((*parts, cli.home_of(env))).encode()).hexdigest().encode()


def _try(home: Home, program: str, env: Env) -> bool:
    """The trial has a home of its own, so that no agent can make it fail and so get out of its sandbox."""
    empty = os.path.realpath(private_folder(empty_workspace(home)))
    mark = f"sign-in-{os.urandom(6).hex()}"
    with tempfile.TemporaryDirectory(dir=os.path.dirname(empty), ignore_cleanup_errors=True) as folder:
        policy = policy_for(home, FILES, empty, env, folder=folder, writable=False, programs=[program])
        private_home.add_sign_in(policy, env, folder)
        stand_in.add_needs(policy, program, empty)
        cli.refresh_config(os.path.join(policy.private_home, "config"), env)
        config = os.path.join(policy.variables.get("HOME", policy.home), "config")
        trial_env = cli.child_environment(env, config) | {RUN_ID_VARIABLE: mark}
        silent: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with Sandboxed(policy, [program, "models"], trial_env, cwd=empty, tied=True, **silent) as trial:
            try:
                return trial.process.wait(_TIMEOUT_S) == 0
            except subprocess.TimeoutExpired:
                end_marked(mark, group=trial.process.pid)
                return False
