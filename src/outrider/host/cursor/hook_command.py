"""The command by which Cursor starts our hook, and how to know it again in a hooks.json."""

import json
import os
import re
import shlex
import sys
from contextlib import suppress
from typing import NamedTuple

from outrider.core import limits
from outrider.host.files import read_if_there
from outrider.host.paths import Home

# Who registered it: `guard install`, `guard install --project`, or a run for as long as it lasts.
USER, PROJECT, RUN = "user", "project", "run"

_NAME = "outrider-hook.py"
_ENDING = rf"/{re.escape(_NAME)}'? \w+ "


def launcher(home: Home) -> str:
    return os.path.join(home.state, _NAME)


def hook_command(home: Home, event: str, scope: str, python: str = sys.executable) -> str:
    # Cursor takes `/*` for the start of a comment, in a string too. It can only stand inside quotes here.
    return shlex.join((os.path.normpath(python), "-I", "-S", launcher(home), event, scope)).replace(
        "/*", "/''*"
    )


def scope_of(entry: object) -> str:
    """Empty unless the entry looks like ours, from whichever installation."""
    command = entry.get("command") if isinstance(entry, dict) else None
    found = re.search(rf"{_ENDING}(\w+)\Z", command) if isinstance(command, str) else None
    return found[1] if found else ""


def interpreter_of(home: Home, event: str, entry: object) -> str:
    """Empty unless the entry starts the hook of this home, and nothing else."""
    if not (isinstance(entry, dict) and (scope := scope_of(entry)) and "prompt" not in entry):
        return ""
    try:
        python = shlex.split(entry["command"])[0]
    except ValueError:
        return ""
    return python if entry["command"] == hook_command(home, event, scope, python) else ""


def has_temporary_hooks(path: str) -> bool:
    """Whether that hooks.json holds entries that we added for the life of a run."""
    data = read_if_there(path, limits.FOREIGN_SETTINGS_BYTES) if os.path.isfile(path) else None
    return bool(data and re.search(f'{_ENDING}{RUN}"'.encode(), data))


def uncommented(text: str) -> str:
    """As Cursor reads a hooks.json: by a blind pass, which cuts strings too."""
    pieces, at, text = [], 0, re.sub("//.*", "", text)
    while (start := text.find("/*", at)) >= 0 and (end := text.find("*/", start + 2)) >= 0:
        pieces.append(text[at:start] + "\n" * text.count("\n", start, end))
        at = end + 2
    return "".join(pieces) + text[at:]


class Registered(NamedTuple):
    """What one of our entries starts."""

    python: str
    launcher: str


def registered_in(folder: str) -> list[Registered]:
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
                    found.append(Registered(python, its_launcher))
    return list(dict.fromkeys(found))
