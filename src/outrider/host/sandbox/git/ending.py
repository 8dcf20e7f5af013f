"""Ends a sandbox's view of git. It loads little unless there is something to bring out."""

import os
import shlex

from outrider.core.errors import RepositoryError
from outrider.host.files import write_whole
from outrider.host.paths import Home, private_folder
from outrider.host.sandbox.git import search, touched, view
from outrider.host.sandbox.git.naming import listed
from outrider.host.sandbox.git.view import Repository, View


def finish(home: Home, folder: str) -> list[str]:
    if not os.path.isdir(folder):
        return []
    with view.locked(folder):
        if shown := view.load(folder):
            view.end(folder, _end(home, folder, shown))
        return view.notes(folder)


def _end(home: Home, folder: str, shown: View) -> list[str]:
    for pointer, text in shown.pointers.items():
        if os.path.isfile(pointer):
            write_whole(pointer, os.fsencode(text))
    if shown.read_only:
        return []
    worked_in = [repository for repository in shown.repositories if touched.is_touched(repository)]
    # A commit or the index can make a submodule of any folder, and `git status` would then obey its `.git`.
    everywhere = any(map(touched.has_objects, worked_in))
    entries = search.git_entries(shown, everywhere=everywhere, changed_since_ns=shown.began_ns)
    notes = _disarm(shown, folder, [entry for entry in entries if entry not in shown.protected])
    for repository in worked_in:
        notes += _bring(home, folder, shown, repository)
    return notes


def _disarm(shown: View, folder: str, entries: list[str]) -> list[str]:
    if not (entries or shown.watched):
        return []
    from outrider.host.sandbox.git.disarm import ENDING, Disarming

    disarming = Disarming(shown, folder)
    disarming.of_entries(entries)
    disarming.of_watched()
    paths = [os.path.relpath(path, shown.top) for path in disarming.put_aside]
    if not paths:
        return []
    return [f"Git would obey these outside the sandbox, so their names now end in {ENDING}: {listed(paths)}"]


def _bring(home: Home, folder: str, shown: View, repository: Repository) -> list[str]:
    from outrider.host.sandbox.git.bring_out import Work

    try:
        work = Work(shown, repository)
        submodules = [os.path.join(repository.top, path, ".git") for path in work.index.submodule_paths()]
        notes = _disarm(shown, folder, [entry for entry in submodules if _is_plain(entry, shown.top)])
        return notes + work.bring()
    except (RepositoryError, OSError) as error:
        return [_put_by(home, repository, error)]


def _is_plain(entry: str, top: str) -> bool:
    """Whether the way to it stays in the workspace, and has no link."""
    holder = os.path.dirname(entry)
    return os.path.realpath(holder) == holder and holder.startswith(f"{top}/")


def _put_by(home: Home, repository: Repository, error: RepositoryError | OSError) -> str:
    """Move the safe copy to where it outlasts the run, and return a note that says so."""
    cause = error.cause if isinstance(error, RepositoryError) else f"{error}."
    note = f"What the agent did with git could not be brought into {repository.top}. {cause}"
    place = os.path.join(private_folder(f"{home.state}/sandbox/commits"), os.urandom(6).hex())
    try:
        os.rename(repository.copy, place)
    except OSError:
        return note
    return f"{note} Its commits are in a repository of their own: `git fetch {shlex.quote(place)} HEAD` takes them."
