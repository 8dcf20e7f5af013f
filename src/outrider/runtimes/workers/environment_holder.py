"""Keeps a detached worker's environment in memory for the next daemon, which may not read it from the worker.

That daemon needs it in order to hide the worker's secrets. So an idle shell has the same environment, and what was
withheld from the worker, but not the key that Cursor's CLI hides, for as long as the worker lives.
"""

import subprocess
from contextlib import suppress

import psutil

from outrider.core.runtime import Env
from outrider.host.cursor.api_key import KEY
from outrider.host.process.terminate import marked

_HOLDER = ["/bin/sh", "-c", "read -r _", "outrider-worker-environment"]


def hold(env: Env) -> "subprocess.Popen[bytes]":
    """Start the shell. It exits once every copy of its stdin is closed, so the worker is to inherit one."""
    return subprocess.Popen(
        _HOLDER,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={name: value for name, value in env.items() if name != KEY},
        start_new_session=True,
    )


def held(mark: str) -> Env:
    """Return the environment that is held for the worker with this mark. It is empty if the shell is gone."""
    for process in marked(mark):
        with suppress(psutil.Error):
            if process.cmdline() == _HOLDER:
                return process.environ()
    return {}
