"""Finds the host that an SSH alias stands for, by asking the ssh that git would use."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping

from outrider.host.git.command import Git
from outrider.host.process import caller

_TIMEOUT_S = 5


def real_host(folder: str, alias: str) -> str:
    """Return the host behind `alias` for git in `folder`, or `alias` if it is none. Blocks, but connects to nothing."""
    env = caller.current().env
    command = (
        env.get("GIT_SSH_COMMAND")
        or Git(folder).ask("config", "core.sshCommand")
        or shlex.quote(env.get("GIT_SSH") or "ssh")
    )
    host = _ask_ssh(command, alias, folder, env)
    # ssh looks for its settings in the account's home, even where HOME names another.
    settings = os.path.join(env.get("HOME", "/"), ".ssh", "config")
    if host.lower() == alias.lower() and command == "ssh" and os.path.isfile(settings):
        host = _ask_ssh(shlex.join(["ssh", "-F", settings]), alias, folder, env)
    return host


def _ask_ssh(command: str, alias: str, folder: str, env: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", f'{command} "$@"', "ssh", "-G", alias],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        return alias
    found = re.search(rb"^hostname ([\w.:-]+)\r?$", done.stdout, re.MULTILINE)
    return found[1].decode() if found else alias
