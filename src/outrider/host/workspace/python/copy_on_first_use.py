"""Copies an environment of the user's that nothing pointed to until its Python started in a workspace.

`import_hook` runs this module with the workspace's path and the environment's, and then starts the copy's Python.
"""

import os
import sys

from outrider.host.workspace import saved_state
from outrider.host.workspace.inventory import take_inventory
from outrider.host.workspace.preparation import preparing


def main(path: str, environment: str) -> None:
    state = saved_state.load(path)
    if state is None:
        return
    with preparing(state.origin, path, os.environ) as preparation:
        preparation.copy_environment(os.path.realpath(environment))
        preparation.redirect_python(take_inventory(path))
    for note in preparation.notes:
        print(f"outrider: {note}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
