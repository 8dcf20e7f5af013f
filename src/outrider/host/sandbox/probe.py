"""Finds out whether a sandbox holds on this machine, by trying one, and says why if it does not."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from outrider.core.errors import StoreError
from outrider.core.version import VERSION
from outrider.core.wording import one_line
from outrider.host import files
from outrider.host.paths import Home, private_folder
from outrider.host.process.search_path import without_projects
from outrider.host.process.spawn import which
from outrider.host.sandbox import bubblewrap, seatbelt, system_folders
from outrider.host.sandbox.policy import CACHE, READ, STRICT, WRITE, Mount, Policy, is_within
from outrider.host.sandbox.start import Sandboxed
from outrider.host.sandbox.toolchains import Places

_TIMEOUT_S = 20
_APPARMOR_RULE = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_NAMESPACE_LIMITS = ("/proc/sys/user/max_user_namespaces", "/proc/sys/kernel/unprivileged_userns_clone")
# It prints its word only if it can write where it may, and can neither write nor read where it may not.
_TRIAL = "echo >writable/made && ! (echo >readable/made) 2>&- && ! (: <hidden) 2>&- && echo held"


class Obstacle(Struct, frozen=True):
    """Why there can be no sandbox."""

    cause: str
    cure: str


class Machine(Struct, frozen=True):
    """`overlays` says whether a private cache can lie over the user's."""

    program: str = ""
    overlays: bool = False
    obstacle: Obstacle | None = None


class _Remembered(Struct):
    conditions: str
    machine: Machine


def machine(home: Home, env: Mapping[str, str], *workspaces: str) -> Machine:
    """A success is remembered until the machine restarts or changes. A failure is not, so a cure works at once.

    No program in the `workspaces` is used.
    """
    program = _find_program(env, workspaces)
    if program is None:
        return Machine(obstacle=_not_installed())
    folder = private_folder(os.path.join(home.state, "sandbox"))
    cache_file = os.path.join(folder, "probe.json")
    conditions = _conditions(program)
    with suppress(msgspec.DecodeError):
        remembered = msgspec.json.decode(files.read_if_there(cache_file) or b"", type=_Remembered)
        if remembered.conditions == conditions:
            return remembered.machine
    found = _try(program, os.path.realpath(folder))
    if found.obstacle:
        files.remove(cache_file)
    else:
        with suppress(StoreError):
            files.write_whole(cache_file, msgspec.json.encode(_Remembered(conditions, found)))
    return found


def afresh(home: Home, env: Mapping[str, str]) -> Machine:
    """Try a sandbox now, and leave nothing behind."""
    import tempfile

    program = _find_program(env, ())
    if program is None:
        return Machine(obstacle=_not_installed())
    return _try(program, os.path.realpath(home.state if os.path.isdir(home.state) else tempfile.gettempdir()))


def workspace_obstacle(workspace: str, env: Mapping[str, str]) -> Obstacle | None:
    home = os.path.realpath(Places(env).home)
    if home == "/":
        return Obstacle("HOME is /, which a sandbox cannot hide.", "Set HOME to a folder of your own.")
    if not is_within(home, os.path.realpath(workspace)):
        return None
    return Obstacle(
        f"{workspace} holds your whole home, which a sandbox must hide.", "Work in a project's own folder."
    )


def _find_program(env: Mapping[str, str], workspaces: Sequence[str]) -> str | None:
    if sys.platform == "darwin":
        return which(seatbelt.PROGRAM, env)
    projects = [path for path in workspaces if path and not workspace_obstacle(path, env)]
    # An agent could leave a program of that name in its workspace, whose environment is often on PATH.
    search_path = without_projects(os.pathsep.join(os.get_exec_path(env)), Places(env).home)
    folders = [
        folder for folder in search_path.split(os.pathsep) if folder and not _lies_in(folder, projects)
    ]
    return which(bubblewrap.PROGRAM, {"PATH": os.pathsep.join(folders)}) if folders else None


def _lies_in(folder: str, projects: Sequence[str]) -> bool:
    places = (folder, os.path.realpath(folder))
    return any(is_within(place, project) for place in places for project in projects)


def _conditions(program: str) -> str:
    """All that a success depends on. A state folder can be shared with a container, which has other mounts."""
    found = os.stat(program)
    namespaces = [os.readlink(path) for path in ("/proc/self/ns/mnt",) if os.path.islink(path)]
    settings = [
        _text(path) for path in ("/proc/sys/kernel/random/boot_id", _APPARMOR_RULE, *_NAMESPACE_LIMITS)
    ]
    return json.dumps([VERSION, program, found.st_ino, found.st_ctime_ns, os.uname(), namespaces, settings])


def _try(program: str, parent: str) -> Machine:
    from outrider.host.workspace.folder_copy import delete_folder

    folder = os.path.join(parent, f"probe-{os.urandom(6).hex()}")
    try:
        for name in ("writable", "readable", "cache"):
            private_folder(os.path.join(folder, name))
        os.close(files.private(os.path.join(folder, "hidden"), os.O_CREAT))
        if sys.platform == "linux" and _complaint(program, folder, overlays=True) is None:
            return Machine(program, overlays=True)
        complaint = _complaint(program, folder, overlays=False)
    finally:
        delete_folder(folder)
    return Machine(program) if complaint is None else Machine(obstacle=_diagnose(program, complaint))


def _complaint(program: str, folder: str, *, overlays: bool) -> str | None:
    """What went wrong with a trial sandbox, or None if it held."""
    policy = Policy(STRICT, system_folders.mounts(), program=program, shared=os.path.join(folder, "shared"))
    policy.mounts.append(Mount(os.path.join(folder, "writable"), WRITE))
    policy.mounts.append(Mount(os.path.join(folder, "readable"), READ))
    if overlays:
        policy.mounts.append(Mount(os.path.join(folder, "cache"), CACHE))
    streams: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }
    try:
        with Sandboxed(policy, ["/bin/sh", "-c", _TRIAL], {}, cwd=folder, tied=True, **streams) as trial:
            try:
                output, errors = trial.process.communicate(timeout=_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                os.killpg(trial.process.pid, signal.SIGKILL)
                return f"it did not finish in {_TIMEOUT_S} s"
    except OSError as error:
        return str(error)
    if output == b"held\n" and os.path.exists(os.path.join(folder, "writable", "made")):
        return None
    return one_line(errors.decode(errors="replace").strip(), 300).rstrip(".") or "a trial was not contained"


def _not_installed() -> Obstacle:
    if sys.platform == "darwin":
        return Obstacle(f"This Mac has no {seatbelt.PROGRAM}.", "Use a macOS that has it.")
    return Obstacle(
        "bubblewrap is not installed: there is no `bwrap` on PATH.",
        "Install it, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`.",
    )


def _diagnose(program: str, complaint: str) -> Obstacle:
    failure = f"{program} cannot make a sandbox here ({complaint})."
    if sys.platform == "darwin":
        return Obstacle(failure, "Seatbelt cannot nest: start Outrider outside any other sandbox.")
    if os.uname().release.endswith("-Microsoft"):
        return Obstacle(
            f"{failure} WSL1 has no namespaces.", "Convert it: `wsl --set-version DISTRIBUTION 2`."
        )
    is_container = os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")
    names_apparmors_errors = "uid map: Permission denied" in complaint or "RTM_NEWADDR" in complaint
    if names_apparmors_errors or (_text(_APPARMOR_RULE) == "1" and not is_container):
        return Obstacle(
            f"{failure} Ubuntu's AppArmor rule keeps user namespaces from it.",
            "Load its profile: `sudo apt install apparmor-profiles && sudo install -m 644"
            " /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/"
            " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`.",
        )
    for path in _NAMESPACE_LIMITS:
        if _text(path) == "0":
            setting = path.removeprefix("/proc/sys/").replace("/", ".")
            value = 10000 if "max_" in setting else 1
            return Obstacle(
                f"{failure} User namespaces are turned off.", f"Run `sudo sysctl {setting}={value}`."
            )
    if is_container or "KUBERNETES_SERVICE_HOST" in os.environ:
        return Obstacle(
            f"{failure} This is a container, and most forbid namespaces.",
            "Start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined"
            ' --security-opt systempaths=unconfined`, or rely on the container and set `sandbox = "off"`.',
        )
    return Obstacle(failure, "Install your system's own bubblewrap, and allow user namespaces.")


def _text(path: str) -> str:
    try:
        return (files.read_if_there(path) or b"").decode().strip()
    except OSError:
        return ""
