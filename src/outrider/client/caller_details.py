"""What a client tells the daemon of its process, so that the work is done as if in that process."""

from __future__ import annotations

import json

from outrider.host.process import caller
from outrider.host.process.own_processes import PROCESS, basics_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def greeting(chosen: Mapping[str, str] | None) -> dict[str, str]:
    """The `env` of `daemon.hello`. `chosen` is the client's own `env=`, if it has one."""
    process = caller.this_process()
    described = {
        "umask": process.umask,
        "limits": process.limits,
        "basics": {} if chosen is None else basics_of(process.env),
    }
    return {**(process.env if chosen is None else chosen), PROCESS: json.dumps(described)}
