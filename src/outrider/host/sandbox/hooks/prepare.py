"""Adds to a sandbox's policy all that the guard's hook needs inside: its socket, its relay and its Python."""

import os
import py_compile
import sys

from outrider.host import package_files
from outrider.host.cursor import hook_command
from outrider.host.files import write_whole
from outrider.host.hook_client import SOCKET_VARIABLE
from outrider.host.paths import Home, private_folder
from outrider.host.sandbox import git, toolchains
from outrider.host.sandbox.hooks.pinning import pin_the_way
from outrider.host.sandbox.hooks.view import SandboxView, shown_folder, socket_in
from outrider.host.sandbox.policy import HIDDEN, LINK, READ, WRITE, Mount, Policy

_CLIENT = "hook_client.py"
_RELAY = """\
import sys
sys.path.insert(0, {folder!a})
from hook_client import relay_main
relay_main({socket!a}, {number})
"""


def add_hook_socket(
    policy: Policy, home: Home, folder: str, *, mark: str, tree: str, cwd: str, user_home: str
) -> None:
    """Give the sandbox a hook socket in `folder`, on which a `HookServer` is to answer. Blocks.

    Call this last, since the guard is told of the mounts that the policy has now. `folder` is a new one in the
    state folder, and the caller removes it. `mark` is the run's id or the worker's mark. `user_home` is the real one.
    """
    own_launcher = hook_command.launcher(home)
    registered = hook_command.registered_in(user_home)
    # A project's file never chooses what is started outside.
    registered += [named for named in hook_command.registered_in(tree) if named.launcher == own_launcher]
    python_of = {own_launcher: sys.executable}
    for python, launcher in registered:
        python_of.setdefault(launcher, python)

    shown = private_folder(shown_folder(folder))
    _copy_client(shown)
    policy.mounts.append(Mount(shown, READ))
    for number, launcher in enumerate(python_of):
        relay = os.path.join(shown, f"relay-{number}.py")
        write_whole(relay, _RELAY.format(folder=shown, socket=socket_in(folder), number=number).encode())
        policy.mounts.append(Mount(launcher, READ, relay))
    pythons = {sys.executable, *(named.python for named in registered)}
    python_parts = [part for python in pythons for part in _parts_of(python, policy.home)]
    for part in python_parts:
        _show_read_only(policy, part)
    if sys.platform == "darwin":
        # Seatbelt cannot put one file in another's place. The real hook runs, and relays since the state is hidden.
        policy.mounts.append(Mount(package_files.ROOT, READ))
        policy.variables[SOCKET_VARIABLE] = socket_in(folder)
    else:
        hooks_files = [os.path.join(place, ".cursor", "hooks.json") for place in (policy.home, tree)]
        needed = [shown, *python_of, *python_parts, *hooks_files]
        pin_the_way(policy, {*needed, *map(os.path.realpath, needed)})

    view = SandboxView(policy, mark=mark, tree=tree, cwd=cwd, state=home.state)
    view.user_home = policy.variables.get("HOME", user_home)
    view.git_folder = git.folder_of(policy)
    view.launchers = [(python, launcher) for launcher, python in python_of.items()]
    view.write(folder)


def _copy_client(shown: str) -> None:
    """An upgrade of Outrider leaves this copy alone. It is compiled here, since the sandbox cannot store that."""
    copy = os.path.join(shown, _CLIENT)
    write_whole(copy, package_files.read(os.path.join(package_files.ROOT, "host", _CLIENT)))
    py_compile.compile(copy)


def _parts_of(python: str, user_home: str) -> list[str]:
    """Return the files and folders that this Python needs in order to start."""
    environment = os.path.dirname(os.path.dirname(python))
    parts = [environment] if os.path.isfile(os.path.join(environment, "pyvenv.cfg")) else []
    return list(filter(os.path.exists, (*parts, *toolchains.of_program(python, user_home))))


def _show_read_only(policy: Policy, path: str) -> None:
    """Make it visible, and read-only even if it lies in the workspace."""
    access = policy.access_at(path)
    if os.path.islink(path):
        if access == HIDDEN:
            policy.mounts.append(Mount(path, LINK, os.path.realpath(path)))
    elif access in (HIDDEN, WRITE):
        policy.mounts.append(Mount(path, READ))
