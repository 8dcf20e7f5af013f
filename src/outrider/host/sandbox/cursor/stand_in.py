"""Gives the stand-in of `outrider.testing` its script and its logs, which lie outside the workspace.

It lists them in the file PROGRAM.needs. Whoever can write that can write the program beside it, which is started
outside the sandbox too, for its version. Even so, a list that an agent could have written shows nothing more.
"""

import os

import msgspec
from msgspec import Struct

from outrider.host.files import read_if_there
from outrider.host.sandbox.planted_links import agent_could_choose
from outrider.host.sandbox.policy import READ, WRITE, Mount, Policy, is_within

_SHOWN_BELOW = "/.stand-in"  # As in testing/agent/sandboxed.py.


class _Needs(Struct):
    files: list[str]  # Those that its script awaits or replays.


def add_needs(policy: Policy, program: str, repo: str) -> None:
    """Do nothing unless `program` is the stand-in. `repo` is the user's checkout."""
    is_planted = agent_could_choose(os.path.abspath(program), policy)
    program = os.path.realpath(program)
    state = f"{program}.state"
    try:
        needs = msgspec.json.decode(read_if_there(f"{program}.needs") or b"", type=_Needs)
    except (OSError, msgspec.DecodeError):
        return
    if os.path.islink(state):
        return
    policy.mounts.append(Mount(state, WRITE))
    if is_planted or is_within(program, repo) or policy.access_at(program) == WRITE:
        return
    folders = {_nearest_folder(os.path.abspath(file)) for file in needs.files}
    for folder in folders:
        if not any(other != folder and is_within(folder, other) for other in folders):
            policy.mounts.append(Mount(os.path.normpath(_SHOWN_BELOW + folder), READ, folder))


def _nearest_folder(path: str) -> str:
    """A file that is awaited does not exist yet, and perhaps not even its folder."""
    folder = os.path.dirname(path)
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder
