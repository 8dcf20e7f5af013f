"""The files in a workspace that start programs later, outside any sandbox: hooks, MCP servers, our policy."""

import os
from collections.abc import Iterator

from outrider.host.sandbox.policy import READ, RESERVED, WRITE, Mount, is_within

# They can be neither changed nor made.
_FOLDERS = (".cursor", ".outrider", ".claude", ".codex", ".gemini", ".vscode")
# They cannot be changed. To keep one from being made, Linux would need a file of that name in the user's tree.
_FILES = (
    *(".mcp.json", ".envrc", "opencode.json", "opencode.jsonc", ".opencode/opencode.json"),
    *(".opencode/opencode.jsonc", ".opencode/plugin", ".opencode/plugins"),
    *(".opencode/tool", ".opencode/tools"),
)
# These hold only prose, as AGENTS.md does, and writing it is an ordinary task.
_PROSE = (".cursor/rules", ".cursor/commands", ".cursor/plans")


def mounts(workspace: str, cwd: str) -> list[Mount]:
    """For a writable workspace. Agents read these files in each folder from its top down to `cwd`."""
    protected = [path for folder in _down_to(cwd, workspace) for path in _existing(folder, workspace)]
    reserved = [os.path.join(workspace, name) for name in _FOLDERS]
    prose = [os.path.join(workspace, name) for name in _PROSE]
    return [
        *pinned_parents(protected, workspace),
        *(Mount(path, WRITE) for path in prose if os.path.isdir(path) and os.path.realpath(path) == path),
        *(Mount(path, READ) for path in protected),
        *(Mount(path, RESERVED) for path in reserved if not os.path.islink(path)),
    ]


def beyond_mounts(workspace: str, cwd: str) -> Iterator[str]:
    """The paths that `mounts` cannot protect: links, and missing ones that are not reserved."""
    for folder in _down_to(cwd, workspace):
        for name in (*_FOLDERS, *_FILES):
            path = os.path.join(folder, name)
            is_reserved = folder == workspace and name in _FOLDERS
            if os.path.islink(path) or not (is_reserved or os.path.exists(path)):
                yield path


def _down_to(cwd: str, workspace: str) -> list[str]:
    folders = [workspace]
    if is_within(cwd, workspace) and cwd != workspace:
        for name in os.path.relpath(cwd, workspace).split("/"):
            folders.append(os.path.join(folders[-1], name))
    return folders


def _existing(folder: str, workspace: str) -> Iterator[str]:
    """For a link, its end is protected. One that leads out of the workspace is not followed."""
    paths = [os.path.join(folder, name) for name in (*_FOLDERS, *_FILES)]
    for path in paths[: len(_FOLDERS)]:
        if os.path.isdir(path) and is_within(os.path.realpath(path), workspace):
            with os.scandir(path) as entries:
                paths += [entry.path for entry in entries if entry.is_symlink()]
    for path in filter(os.path.exists, paths):
        real = os.path.realpath(path)
        if is_within(real, workspace) and real != workspace:
            yield real


def pinned_parents(protected: list[str], workspace: str) -> Iterator[Mount]:
    """A mount point cannot be renamed. Otherwise a folder could be moved away, and made anew with other files."""
    for path in protected:
        parent = os.path.dirname(path)
        while parent != workspace:
            if not any(is_within(parent, other) for other in protected):
                yield Mount(parent, WRITE)
            parent = os.path.dirname(parent)
