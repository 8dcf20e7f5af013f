"""Stays with a sandboxed worker, outside: it answers the worker's hooks, and ends as the worker does.

    python -m outrider.runtimes.workers.sandbox_keeper LAUNCH_FILE PROGRAM...

systemd or the daemon starts it with the worker's environment, as they would start the worker.
"""

import json
import os
import signal
import sys
from collections.abc import Mapping

from outrider.host.process.own_processes import LOADS_CODE, own_environment
from outrider.host.sandbox.launch import Launch, Launched

# Until the worker starts, the variables that load code go by other names.
_SET_ASIDE = "OUTRIDER_FOR_WORKER_"


def environment_for(workers_env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment with which to start this program."""
    own = {name: value for name, value in own_environment().items() if name.startswith(LOADS_CODE)}
    return own | {
        _SET_ASIDE + name if name.startswith(LOADS_CODE) else name: value
        for name, value in workers_env.items()
    }


def main(launch_file: str, *argv: str) -> None:
    with open(launch_file, "rb") as file:
        launch = Launch.from_json(json.load(file))
    env = {
        name.removeprefix(_SET_ASIDE): value
        for name, value in os.environ.items()
        if not name.startswith(LOADS_CODE)
    }
    # The worker gets its own TERM, and may need its hooks while it ends.
    signal.signal(signal.SIGTERM, lambda *_: None)
    worker = Launched(launch, argv, env, cwd=launch.policy.workspace, tied=True)
    code = worker.wait()
    worker.close()
    if code < 0:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
