"""Remembers the repositories that sandboxes made within a checkout, such as a build's clone or a test's fixture.

A repository that a sandbox finds in its workspace cannot be deleted there, so `make clean`, or a test that makes
its fixture anew, would work only once. These are therefore left writable, as new ones are.
One becomes the user's, and is protected, once git has changed it outside or the checkout tracks it.
"""

import hashlib
import os
from contextlib import suppress

from outrider.host.files import read_if_there
from outrider.host.git.pointers import named_in
from outrider.host.sandbox.git import plain_files
from outrider.host.sandbox.git.private_folder import real_git, write_files
from outrider.host.sandbox.git.view import View
from outrider.host.sandbox.policy import is_within

# An editor's `git status` writes the index. A commit shows in the refs and their logs too.
_NOT_COMPARED = ("index", "objects")


def remember(view: View, entries: list[str]) -> None:
    """Each entry is a `.git`, or a bare repository, that the sandbox could write."""
    made = [entry for entry in entries if not _leads_to_users(view, entry)]
    if view.caches:
        with suppress(OSError):  # They are then protected, which loses nothing.
            write_files(view.caches, {_record_name(entry): _fingerprint(entry) for entry in made})


def is_scratch(view: View, entry: str) -> bool:
    """`view` must already have the repositories in the folders above."""
    folder = entry.removesuffix("/.git")
    above = [repository for repository in view.repositories if folder.startswith(f"{repository.top}/")]
    if not (above and view.caches):
        return False
    remembered = read_if_there(f"{view.caches}/{_record_name(entry)}")
    if remembered is None or remembered != _fingerprint(entry):
        return False
    return real_git(above[-1].top, above[-1].real).ask("ls-files", "--", folder) == ""


def _leads_to_users(view: View, entry: str) -> bool:
    """The user may have added a worktree or a submodule while the sandbox ran."""
    return any(is_within(named_in(entry), repository.common) for repository in view.repositories)


def _record_name(entry: str) -> str:
    return f"scratch-repositories/{hashlib.sha256(os.fsencode(entry)).hexdigest()}"


def _fingerprint(entry: str) -> bytes:
    paths = []
    for parent, folders, files in os.walk(named_in(entry) or entry):
        folders[:] = [name for name in folders if name not in _NOT_COMPARED]
        paths += [f"{parent}/{name}" for name in files if name not in _NOT_COMPARED]
    signatures = sorted(map(plain_files.signature, paths))
    return hashlib.sha256(repr(signatures).encode()).digest()
