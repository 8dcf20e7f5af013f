"""Which host an SSH alias stands for, as git's own ssh would have it."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping

from outrider.host.git import Git
from outrider.host.process import caller

_ANSWER_S = 5


def real_host(folder: str, alias: str) -> str:
    """`alias` itself if it is not defined for git in `folder`. Connects to nothing. Blocks."""
    env = caller.current().env
    command = (
        env.get("GIT_SSH_COMMAND")
        or Git(folder).ask("config", "core.sshCommand")
        or shlex.quote(env.get("GIT_SSH") or "ssh")
    )
    host = _ask(command, alias, folder, env)
    # ssh looks for its settings in the account's home, even where HOME names another.
    settings = os.path.join(env.get("HOME", "/"), ".ssh", "config")
    if host.lower() == alias.lower() and command == "ssh" and os.path.isfile(settings):
        host = _ask(shlex.join(["ssh", "-F", settings]), alias, folder, env)
    return host


def _ask(command: str, alias: str, folder: str, env: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", f'{command} "$@"', "ssh", "-G", alias],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_S,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        return alias
    found = re.search(rb"^hostname ([\w.:-]+)\r?$", done.stdout, re.MULTILINE)
    return found[1].decode() if found else alias
