"""Works out a caller's environment, umask and limits from its greeting or its message."""

import msgspec
from msgspec import Struct

from outrider.core import json_text
from outrider.core.errors import DaemonError
from outrider.core.runtime import Env
from outrider.core.secret_variables import is_proxy
from outrider.host.process.caller import Caller
from outrider.host.process.own_processes import PROCESS, RUN_ID_VARIABLE


class _Process(Struct):
    """The caller's process, as client/caller_details.py describes it."""

    umask: int
    limits: dict[str, tuple[int, int]]
    basics: dict[str, str]


def read(greeting: Env) -> tuple[dict[str, str], Caller]:
    """Split a greeting into the environment that the client stated, and the caller."""
    env = dict(greeting)
    if PROCESS not in env:
        raise DaemonError(
            "This program runs an older Outrider than the daemon does.",
            "Restart it. Its runs go on, and `outrider list` shows them.",
        )
    process = msgspec.convert(json_text.loads(env.pop(PROCESS).encode()), _Process)
    return env, Caller(completed(env, process.basics), process.umask, process.limits)


def completed(env: Env, basics: Env) -> dict[str, str]:
    """Complete `env` for git and HTTP. An `env=` is written for the agent, so it may lack HOME, PATH or the proxy."""
    whole = dict(basics)
    # Variables of these kinds work together, so they come from one place.
    for is_of_kind in (is_proxy, _is_for_git):
        if any(map(is_of_kind, env)):
            whole = {name: value for name, value in whole.items() if not is_of_kind(name)}
    whole.update(env)
    # The caller may be an agent. With its mark, what we start would be ended with that agent's run.
    whole.pop(RUN_ID_VARIABLE, None)
    return whole


def _is_for_git(name: str) -> bool:
    return name.startswith("GIT_CONFIG_")
