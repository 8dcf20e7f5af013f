"""The caller that a greeting or a message stands for."""

import msgspec
from msgspec import Struct

from outrider.core import jsontext
from outrider.core.runtime import Env
from outrider.host import caller
from outrider.host.caller import Caller
from outrider.host.interpreter import MARK, PROCESS


class _Process(Struct):
    """As client/greeting.py describes it."""

    umask: int
    limits: dict[str, tuple[int, int]]
    basics: dict[str, str]


def read(greeting: Env) -> tuple[dict[str, str], Caller]:
    """The environment that the client stated, and the caller. A client of 0.2.0 states no umask or limits."""
    env = dict(greeting)
    if described := env.pop(PROCESS, None):
        process = msgspec.convert(jsontext.loads(described.encode()), _Process)
    else:
        process = _Process(0o022, caller.own_limits(), {})
    return env, Caller(completed(env, process.basics), process.umask, process.limits)


def completed(env: Env, basics: Env) -> dict[str, str]:
    """What git and HTTP get. An `env=` is written for the agent, so it may lack HOME, PATH or the proxy."""
    has_proxy = any(map(_is_proxy, env))
    whole = {name: value for name, value in basics.items() if not (has_proxy and _is_proxy(name))}
    whole.update(env)
    # The caller may be an agent. With its mark, what we start would be ended with that agent's run.
    whole.pop(MARK, None)
    return whole


def _is_proxy(name: str) -> bool:
    return name.lower() in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
