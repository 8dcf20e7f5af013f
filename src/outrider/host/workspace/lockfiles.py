"""What to install when a workspace's commit asks for other dependencies than the user has."""

import os
import shlex
import tomllib
from fnmatch import fnmatchcase

from outrider.host.files import read_if_there
from outrider.host.workspace.inventory import NODE_MODULES

_NODE = {
    "package-lock.json": "npm ci --no-audit --no-fund",
    "npm-shrinkwrap.json": "npm ci --no-audit --no-fund",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile --config.confirmModulesPurge=false",
    "yarn.lock": "yarn install --frozen-lockfile",
}
_PYTHON = {"uv.lock": "uv sync --frozen --inexact --active", "poetry.lock": "poetry install"}
LOCKFILES = (*_NODE, *_PYTHON, "pdm.lock", "Pipfile.lock")
_ENDINGS = (*_NODE, ".txt", ".toml", ".lock")  # No other file names dependencies.


def install_commands(origin: str, path: str, names: list[str], python: str | None) -> list[str]:
    """A command for each lockfile among `names` that differs from the user's, where they have installed it.

    `python` is the interpreter of the workspace's copy of their environment, if they have one.
    """
    commands = []
    for name in names:
        if not name.endswith(_ENDINGS):
            continue
        command = _node_command(origin, name)
        if command is None and python:
            command = _python_command(path, name, python, names)
        if command is None:
            continue
        wanted = _wanted(os.path.join(path, name))
        if wanted is not None and wanted != _wanted(os.path.join(origin, name)):
            folder = os.path.dirname(name)
            commands.append(f"cd {shlex.quote(f'./{folder}')} && {command}" if folder else command)
    return commands


def _node_command(origin: str, name: str) -> str | None:
    folder, base = os.path.split(name)
    if base in _NODE and os.path.isdir(os.path.join(origin, folder, NODE_MODULES)):
        return _NODE[base]
    return None


def _python_command(path: str, name: str, python: str, names: list[str]) -> str | None:
    """Only for the files beside the environment or at the top, since others are of documents and examples."""
    folder, base = os.path.split(os.path.join(path, name))
    if folder not in (path, os.path.normpath(os.path.join(python, "../../.."))):
        return None
    if base in _PYTHON:
        return _PYTHON[base]
    if any(os.path.join(os.path.dirname(name), lockfile) in names for lockfile in _PYTHON):
        return None
    has_pip = os.path.exists(os.path.join(os.path.dirname(python), "pip"))
    pip = [python, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", python]
    if fnmatchcase(base, "*requirements*.txt"):
        return shlex.join([*pip, "-r", f"./{base}"])
    return shlex.join([*pip, "-e", "."]) if base == "pyproject.toml" else None


def _wanted(file: str) -> object:
    """What the file asks to have installed, or None if it asks for nothing."""
    data = read_if_there(file) if os.path.isfile(file) else None
    if data is None:
        return None
    if not file.endswith("pyproject.toml"):
        return data.splitlines()
    try:
        return tomllib.loads(data.decode("utf-8-sig")).get("project", {}).get("dependencies")
    except (ValueError, AttributeError):
        return None
