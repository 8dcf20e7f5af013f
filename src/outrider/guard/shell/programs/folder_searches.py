"""Finds the secret files whose lines a grep of whole folders would print."""

from __future__ import annotations

import os

from outrider.guard.entry import disk
from outrider.guard.shell.arguments.grep import ALWAYS_RECURSIVE
from outrider.guard.shell.budget import DISK_STEPS
from outrider.guard.shell.working_folder import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry.secrets_in_folders import FolderSearch
    from outrider.guard.shell.arguments.grep import Grep
    from outrider.guard.shell.invocation import Invocation


def note_leaks(invocation: Invocation, grep: Grep) -> None:
    """Note as read each file in the searched folders of which a secret line would be printed."""
    entry = invocation.call_paths.entry
    if invocation.shell.remote or entry.elsewhere or not grep.prints_lines:
        return
    paths: list[str] = []
    for word in _words_for_folders(invocation, grep):
        paths += map(os.path.normpath, invocation.files.paths(word))
    # A shell whose folder is unknown may well be in the workspace.
    paths = [entry.workspace if path == UNKNOWN else path for path in paths]
    folders = list(filter(disk.isdir, paths))
    if not folders:
        return
    search = _make_search(grep)
    invocation.budget.spend(DISK_STEPS)
    for path in search.leaks(folders):
        invocation.call_paths.read(path)


def _words_for_folders(invocation: Invocation, grep: Grep) -> list[str]:
    """Return the words that may name a folder which is searched whole."""
    if not grep.is_recursive:
        # `folder/*` is how a `find` stands for every file in a folder, the hidden ones too.
        follows_find = any(command.program == "find" for command in invocation.call_paths.entry.commands)
        return [path.removesuffix("*") for path in grep.paths if follows_find and path.endswith("/*")]
    if grep.program == "git":
        return [path for path in grep.paths if disk.exists(invocation.files.path(path))] or ["."]
    if grep.paths:
        return grep.paths
    reads_pipe = invocation.stdin and grep.program in ALWAYS_RECURSIVE
    return [] if reads_pipe else ["."]


def _make_search(grep: Grep) -> FolderSearch:
    from outrider.guard.entry import secrets_in_folders

    options = grep.options
    scope = secrets_in_folders.ALL
    reads_hidden = True
    if grep.program in ("rg", "ag"):
        # ripgrep's `-u` adds the ignored files, and `-uu` the hidden ones. One `-u` does both for ag.
        unrestricted = len(options.values("-u --unrestricted"))
        needed_for_hidden = 1 if grep.program == "ag" else 2
        reads_hidden = unrestricted >= needed_for_hidden or options.has("--hidden -.")
        if not (unrestricted or options.has("--no-ignore --no-ignore-vcs")):
            scope = secrets_in_folders.UNIGNORED
    elif grep.program == "git":
        if options.has("--exclude-standard"):
            scope = secrets_in_folders.UNIGNORED
        elif not options.has("--no-index --no-exclude-standard"):
            scope = secrets_in_folders.UNIGNORED if options.has("--untracked") else secrets_in_folders.TRACKED
    search = secrets_in_folders.FolderSearch(grep.pattern(), scope, hidden=reads_hidden)
    search.choose([glob for given in grep.globs for glob in secrets_in_folders.alternatives(given)])
    search.exclude += options.values("--exclude --exclude-dir")
    search.types = options.values("-t --type")
    if grep.program == "git":
        _apply_pathspecs(search, grep.paths)
    return search


def _apply_pathspecs(search: FolderSearch, pathspecs: list[str]) -> None:
    for pathspec in pathspecs:
        if pathspec.startswith((":!", ":^", ":(exclude)")):
            search.exclude.append(pathspec.removeprefix(":(exclude)").lstrip(":!^"))
        elif "*" in pathspec:
            search.include.append(pathspec)
