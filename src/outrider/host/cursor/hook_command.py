"""Builds the command by which Cursor starts our hook, and recognises that command in a hooks.json."""

import json
import os
import re
import shlex
import sys
from collections import namedtuple
from contextlib import suppress

from outrider.core import limits
from outrider.host.files import read_if_there
from outrider.host.paths import Home

# The scopes, which say who registered a hook.
USER = "user"  # `guard install`.
PROJECT = "project"  # `guard install --project`.
RUN = "run"  # A run, for as long as it lasts.

_NAME = "outrider-hook.py"
# In a hook's command: the launcher, perhaps quoted, and the event. The scope follows.
_BEFORE_SCOPE = rf"/{re.escape(_NAME)}'? \w+ "


def launcher(home: Home) -> str:
    """Return the path of the script that hooks.json names."""
    return os.path.join(home.state, _NAME)


def hook_command(home: Home, event: str, scope: str, python: str = sys.executable) -> str:
    command = shlex.join((os.path.normpath(python), "-I", "-S", launcher(home), event, scope))
    # Cursor takes `/*` for the start of a comment, even in a string. Here it can only be inside single quotes,
    # so closing and reopening those splits it.
    return command.replace("/*", "/''*")


def scope_of(entry: object) -> str:
    """Return the scope of a hooks.json entry that looks like ours, from any installation. Otherwise it is empty."""
    command = entry.get("command") if isinstance(entry, dict) else None
    found = re.search(rf"{_BEFORE_SCOPE}(\w+)\Z", command) if isinstance(command, str) else None
    return found[1] if found else ""


def interpreter_of(home: Home, event: str, entry: object) -> str:
    """Return the Python of an entry that starts this home's hook and nothing else. Otherwise it is empty."""
    scope = scope_of(entry)
    if not scope or not isinstance(entry, dict) or "prompt" in entry:
        return ""
    try:
        python = shlex.split(entry["command"])[0]
    except ValueError:
        return ""
    return python if entry["command"] == hook_command(home, event, scope, python) else ""


def has_temporary_hooks(path: str) -> bool:
    """Whether that hooks.json holds entries that we added for the life of a run."""
    data = read_if_there(path, limits.FOREIGN_SETTINGS_BYTES) if os.path.isfile(path) else None
    return bool(data and re.search(f'{_BEFORE_SCOPE}{RUN}"'.encode(), data))


def uncommented(text: str) -> str:
    """Remove the comments of a hooks.json as Cursor does, which also cuts what looks like one inside a string."""
    text = re.sub("//.*", "", text)
    pieces: list[str] = []
    position = 0
    while True:
        start = text.find("/*", position)
        end = text.find("*/", start + len("/*"))
        if start < 0 or end < 0:
            return "".join(pieces) + text[position:]
        line_breaks = "\n" * text.count("\n", start, end)
        pieces.append(text[position:start] + line_breaks)
        position = end + len("*/")


# What one of our entries starts. It is no typing.NamedTuple, since hooks and `pair` would have to load that module.
RegisteredHook = namedtuple("RegisteredHook", ("python", "launcher"))


def registered_in(folder: str) -> list[RegisteredHook]:
    """Return what our entries start, of whichever installation, in the hooks.json of a project or a user's home."""
    path = os.path.join(folder, ".cursor", "hooks.json")
    found = []
    # Cursor starts nothing from a file that it cannot make sense of.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        data = read_if_there(path, limits.FOREIGN_SETTINGS_BYTES) if os.path.isfile(path) else None
        for entries in json.loads(uncommented(os.fsdecode(data or b"")))["hooks"].values():
            for entry in filter(scope_of, entries):
                python, *_, its_launcher, _event, _scope = shlex.split(entry["command"])
                if os.path.isabs(python) and os.path.isabs(its_launcher):
                    found.append(RegisteredHook(python, its_launcher))
    return list(dict.fromkeys(found))
