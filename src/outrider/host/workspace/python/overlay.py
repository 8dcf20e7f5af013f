"""An empty virtual environment over a Python that is not the project's own, such as the system's.

It sees all of that Python's packages and has its programs, but what is installed goes into the overlay.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from outrider.host.workspace import folder_copy
from outrider.host.workspace.python import environment_copy, environments
from outrider.host.workspace.redirect import installer_files, symlinks
from outrider.host.workspace.redirect.path_map import Redirects, is_inside

_LIMIT_S = 30
_DESCRIBE = """
import json, os, site, sys
sites, programs = site.getsitepackages(), [os.path.dirname(sys.executable), "/usr/local/bin"]
if sys.prefix == sys.base_prefix and not os.environ.get("PYTHONNOUSERSITE"):
    sites.insert(0, site.getusersitepackages())
    programs.insert(0, os.path.join(site.getuserbase(), "bin"))
print(json.dumps({"executable": sys.executable, "prefix": sys.prefix, "sites": sites, "programs": programs}))
"""


class Python(Struct, frozen=True):
    """What an interpreter says of itself."""

    executable: str
    prefix: str
    sites: list[str]
    programs: list[str]  # The folders in which its installers put programs.


def describe_on_path(cwd: str, env: Mapping[str, str]) -> Python | None:
    """The Python 3 that a shell starts in `cwd`. It may do so through a shim, such as pyenv's."""
    program = environments.on_path(env)
    if program is None:
        return None
    output = _run([program, "-I", "-c", _DESCRIBE], cwd, env)
    return msgspec.json.decode(output.splitlines()[-1], type=Python) if output else None


def describe_ahead(checkout: str, env: Mapping[str, str]) -> Python | None:
    """Do the same, unless that Python lies in the checkout, where a sandboxed agent may have changed it."""
    program = environments.on_path(env)
    if program and is_inside(os.path.realpath(os.path.dirname(program)), os.path.realpath(checkout)):
        return None
    return describe_on_path(checkout, env)


def make(python: Python, program: str, overlay: str, env: Mapping[str, str], redirects: Redirects) -> bool:
    """Make the overlay of `python`, which PATH finds as `program`. False if it has no `venv` module."""
    folder_copy.delete_folder(overlay)
    if not _make_empty_environment(python, overlay, env):
        return False
    lines = [f"import site; site.addsitedir({site!a})\n" for site in python.sites if os.path.isdir(site)]
    for folder in environment_copy.site_folders(overlay):
        installer_files.write(os.path.join(folder, "outrider_base.pth"), "".join(lines))
    for name, text in _scripts(python, os.path.dirname(program), env).items():
        _, options = installer_files.shebang_of(text)
        first = installer_files.shebang(os.path.join(overlay, "bin", "python"), options)
        rest = redirects.shell(text.partition("\n")[2])
        target = os.path.join(overlay, "bin", name)
        if not os.path.lexists(target):
            installer_files.write(target, f"{first}\n{rest}", 0o755)
    return True


def _make_empty_environment(python: Python, folder: str, env: Mapping[str, str]) -> bool:
    if os.path.realpath(python.executable) != os.path.realpath(sys.executable):
        return _run([python.executable, "-I", "-m", "venv", "--without-pip", folder], "/", env) is not None
    # It is the Python that runs Outrider, so no second one need start.
    try:
        import venv

        venv.create(folder, symlinks=True)
    except (ImportError, OSError, ValueError):
        return False
    return True


def _scripts(python: Python, shims: str, env: Mapping[str, str]) -> dict[str, str]:
    """The name and text of each program on PATH that `python` runs, such as pip and pytest."""
    executable = os.path.realpath(python.executable)
    scripts: dict[str, str] = {}
    for folder in python.programs:
        its_folders = {os.path.realpath(folder), os.path.realpath(shims)}
        for entry in symlinks.walk(folder, depth=1):
            text = installer_files.text_of(entry.path, b"#!/")
            if text is None or os.path.realpath(installer_files.shebang_of(text)[0]) != executable:
                continue
            on_path = shutil.which(entry.name, path=env.get("PATH"))
            if on_path and os.path.realpath(os.path.dirname(on_path)) in its_folders:
                scripts.setdefault(entry.name, text)
    return scripts


def _run(command: list[str], cwd: str, env: Mapping[str, str]) -> bytes | None:
    try:
        done = subprocess.run(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LIMIT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout
