"""Which of the user's Python environments a workspace gets a copy of, and which an overlay."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Mapping

from outrider.host.workspace.inventory import Inventory
from outrider.host.workspace.python import environment_copy
from outrider.host.workspace.redirect import programs_on_path
from outrider.host.workspace.redirect.path_map import is_inside

_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
_PROJECT_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.py|setup\.cfg|Pipfile|[^/]*requirements[^/]*\.txt)$"
)
_PROJECT_FILE_ENDINGS = (".toml", "setup.py", ".cfg", "Pipfile", ".txt")


def declares_dependencies(found: Inventory) -> bool:
    """Whether the checkout has a file that names Python dependencies."""
    return any(_PROJECT_FILE.search(name) for name in found.files if name.endswith(_PROJECT_FILE_ENDINGS))


def has_python(found: Inventory) -> bool:
    return any(name.endswith(".py") for name in found.files) or declares_dependencies(found)


def on_path(env: Mapping[str, str]) -> str | None:
    """The Python that a shell finds first."""
    path = os.pathsep.join(programs_on_path.search_path(env))
    return shutil.which("python3", path=path) or shutil.which("python", path=path)


def is_needed(ours: Inventory, env: Mapping[str, str]) -> bool:
    """Whether anything in the workspace could import from, or install into, a Python that matters to the user."""
    return has_python(ours) or any(name in env for name in _ACTIVE)


def environments_in_use(
    origin: str, ours: Inventory, env: Mapping[str, str], commands: Iterable[str]
) -> list[str]:
    """The project's environments: those that are active, that a command names, or that PATH leads to.

    One that is active is not the project's if the project has no Python.
    """
    named = [env.get(name, "") for name in _ACTIVE] if has_python(ours) else []
    named += [word for command in commands for word in re.findall(r"/[^\s'\";&|]+/bin/[\w.-]+", command)]
    reached = _environments([*programs_on_path.search_path(env), *programs_on_path.linked(env)])
    of_project = [
        folder
        for folder in reached
        if is_inside(folder, origin) or environment_copy.imports_from(folder, origin)
    ]
    return [folder for folder in (*_environments(named), *of_project) if not is_inside(origin, folder)]


def private_path_for(environment: str, private: str) -> str:
    """Where the copy or overlay of an environment goes, when it lies outside the user's checkout."""
    digest = hashlib.sha256(os.fsencode(environment)).hexdigest()
    return os.path.join(private, f"python-{digest[:8]}")


def _environments(paths: list[str]) -> list[str]:
    found = (environment_copy.environment_of(os.path.normpath(path)) for path in paths if os.path.isabs(path))
    return list(dict.fromkeys(filter(None, found)))
