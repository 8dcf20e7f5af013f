"""Describes the client's process to the daemon, so that the work is done as if in that process."""

from __future__ import annotations

import json

from outrider.host.process import caller
from outrider.host.process.own_processes import PROCESS, basics_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def greeting(chosen_env: Mapping[str, str] | None) -> dict[str, str]:
    """Make the `env` of `daemon.hello`. `chosen_env` is the client's own `env=`, if it has one."""
    process = caller.this_process()
    described = {
        "umask": process.umask,
        "limits": process.limits,
        "basics": {} if chosen_env is None else basics_of(process.env),
    }
    env = process.env if chosen_env is None else chosen_env
    return {**env, PROCESS: json.dumps(described)}
