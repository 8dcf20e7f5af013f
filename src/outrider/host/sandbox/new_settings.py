"""Notices the hook and MCP files that appear in a workspace while it is sandboxed.

A mount protects only a file that exists. It cannot keep a missing one from being made, or a link from being replaced.
`folder` is one that the sandbox cannot write, and that goes when its work ends.
"""

import json
import os

from outrider.core.wording import one_line
from outrider.host import files
from outrider.host.paths import private_folder
from outrider.host.sandbox import protected_files

_RECORD = "unprotected.json"


def watch(folder: str, workspace: str, cwd: str) -> None:
    """Write down what is at each path that no mount protects. The first call for a `folder` counts."""
    record = os.path.join(private_folder(folder), _RECORD)
    if not os.path.exists(record):
        paths = protected_files.beyond_mounts(os.path.realpath(workspace), os.path.realpath(cwd))
        files.write_whole(record, json.dumps({path: _link_text(path) for path in paths}).encode())


def made(folder: str) -> list[str]:
    """List the watched paths that have been made or replaced."""
    before: dict[str, str | None] = json.loads(files.read_if_there(os.path.join(folder, _RECORD)) or b"{}")
    return [path for path, text in before.items() if os.path.lexists(path) and _link_text(path) != text]


def notes(folder: str) -> list[str]:
    paths = made(folder)
    if not paths:
        return []
    return [
        "These appeared while the sandbox ran, and can start programs outside it."
        f" Read or remove them before you use an agent or a shell there: {one_line(', '.join(paths), 1000)}"
    ]


def _link_text(path: str) -> str | None:
    """Return what a link says, an empty text for any other file, and None if there is none."""
    if os.path.islink(path):
        return os.readlink(path)
    return "" if os.path.exists(path) else None
