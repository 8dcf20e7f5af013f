"""Shows the scripts that the user's own commands name outside the workspace: a check's, a hook's, an MCP server's."""

import os
import re
import shlex
from collections.abc import Iterable

from outrider.host.sandbox import toolchains
from outrider.host.sandbox.planted_links import agent_could_choose
from outrider.host.sandbox.policy import HIDDEN, READ, Mount, Policy, is_within

_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jar")
# A script beside one of these, or one folder below, is part of a project whose code it loads.
_MANIFESTS = ("package.json", "pyproject.toml")
_CODE_FOLDERS = ("node_modules", ".venv", "src", "lib", "dist", "build")


def words_of(command: str) -> list[str]:
    """Split shell code into words, well enough to find the paths among them."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def path_of(word: str, cwd: str, user_home: str) -> str:
    """Return the path that a word would name, for a command that starts in `cwd`."""
    expanded = re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/)", lambda _: user_home, word)
    return os.path.normpath(os.path.join(cwd, expanded))


def show(policy: Policy, words: Iterable[str], cwd: str) -> None:
    """Make each script or program among the words readable, if it is hidden. No other file is shown."""
    for word in words:
        path = path_of(word, cwd, policy.home)
        if is_script(path) and not agent_could_choose(path, policy):
            installed = toolchains.of_program(path, policy.home, [policy.workspace])
            for part in (*_project_of(os.path.realpath(path), policy.home), *installed, path):
                show_path(policy, part)


def is_script(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    return os.path.realpath(path).endswith(_SCRIPT_SUFFIXES) or os.access(path, os.X_OK)


def show_path(policy: Policy, path: str) -> None:
    """Make a file or folder of the user's readable, also where it leads if it is a link."""
    if not os.path.exists(path) or agent_could_choose(path, policy):
        return
    real = os.path.realpath(path)
    if is_within(policy.home, real):
        return
    for place in (real, path):
        if policy.access_at(place) == HIDDEN:
            policy.mounts.append(Mount(place, READ, real))


def _project_of(script: str, user_home: str) -> list[str]:
    folder = os.path.dirname(script)
    for project in (folder, os.path.dirname(folder)):
        manifests = [os.path.join(project, name) for name in _MANIFESTS]
        if project != user_home and any(map(os.path.isfile, manifests)):
            return [*manifests, *(os.path.join(project, name) for name in _CODE_FOLDERS)]
    return []
