"""Ends a sandbox's view of git. It loads little unless there is something to bring out."""

import os
import shlex

from outrider.core.errors import RepositoryError, StoreError
from outrider.host.files import write_whole
from outrider.host.git.stalled_commands import GitStalled
from outrider.host.paths import Home, private_folder
from outrider.host.sandbox.git import ADDED_IGNORED, detect_changes, find_repositories, view
from outrider.host.sandbox.git.note_text import listed
from outrider.host.sandbox.git.view import Repository, View


def finish(home: Home, folder: str) -> list[str]:
    if not os.path.isdir(folder):
        return []
    with view.locked(folder):
        if shown := view.load(folder):
            view.end(folder, _end(home, folder, shown))
        return view.notes(folder)


def has_work(folder: str) -> bool:
    shown = view.load(folder)
    if shown is None or shown.read_only:
        return False
    if shown.pointers or shown.watched or any(map(detect_changes.has_changed, shown.repositories)):
        return True
    entries = find_repositories.git_entries(shown, changed_since_ns=shown.began_ns)
    return any(entry not in shown.protected for entry in entries)


def _end(home: Home, folder: str, shown: View) -> list[str]:
    for pointer, text in shown.pointers.items():
        if os.path.isfile(pointer):
            write_whole(pointer, os.fsencode(text))
    if shown.read_only:
        return []
    worked_in = [repository for repository in shown.repositories if detect_changes.has_changed(repository)]
    # A commit or the index can make a submodule of any folder, and `git status` would then obey its `.git`.
    everywhere = any(map(detect_changes.has_objects, worked_in))
    try:
        entries = find_repositories.git_entries(shown, everywhere=everywhere, changed_since_ns=shown.began_ns)
        notes = _make_safe(shown, folder, [entry for entry in entries if entry not in shown.protected])
    except (OSError, StoreError) as error:
        # The run fails, and its folder is then deleted. The agent's commits must outlast that.
        saved = [
            _save_elsewhere(repository, _place_for(home, shown, repository), "") for repository in worked_in
        ]
        cause = f"The repositories that the agent may have made in {shown.top} could not be checked: {error}"
        raise StoreError(
            " ".join([cause, *saved]), "Remove any such repository before you run git there."
        ) from None
    for repository in worked_in:
        notes += _bring(home, folder, shown, repository)
    return notes


def _make_safe(shown: View, folder: str, entries: list[str]) -> list[str]:
    if not (entries or shown.watched):
        return []
    from outrider.host.sandbox.git import scratch_repositories
    from outrider.host.sandbox.git.new_repositories import ENDING, NewRepositories

    new = NewRepositories(shown, folder)
    new.make_safe(entries)
    new.put_aside_watched()
    scratch_repositories.remember(shown, new.unprotected(entries))
    paths_by_heading = {
        f"Git would obey these outside the sandbox, so their names now end in {ENDING}": new.put_aside,
        "These could not be made safe for git outside the sandbox, so remove them": new.failed,
    }
    return [
        f"{heading}: {listed([os.path.relpath(path, shown.top) for path in paths])}"
        for heading, paths in paths_by_heading.items()
        if paths
    ]


def _bring(home: Home, folder: str, shown: View, repository: Repository) -> list[str]:
    from outrider.host.sandbox.git.bring_out import Work

    place = _place_for(home, shown, repository)
    if os.path.isdir(place):  # An earlier attempt was killed after it had given up.
        return [_save_elsewhere(repository, place, "")]
    try:
        work = Work(shown, repository)
        submodules = [os.path.join(repository.top, path, ".git") for path in work.index.submodule_paths()]
        notes = _make_safe(shown, folder, [entry for entry in submodules if _is_plain(entry, shown.top)])
        if work.index.adds_ignored_files():
            write_whole(f"{folder}/{ADDED_IGNORED}", b"")
        return notes + work.bring()
    except (RepositoryError, StoreError, GitStalled) as error:
        return [_save_elsewhere(repository, place, error.cause)]
    except OSError as error:
        return [_save_elsewhere(repository, place, f"{error}.")]


def _place_for(home: Home, shown: View, repository: Repository) -> str:
    """Where a private git folder is kept if its work cannot be brought out."""
    return f"{home.state}/sandbox/commits/{shown.began_ns}-{os.path.basename(repository.folder)}"


def _is_plain(entry: str, top: str) -> bool:
    """Whether the way to it stays in the workspace, and has no link."""
    holder = os.path.dirname(entry)
    return os.path.realpath(holder) == holder and holder.startswith(f"{top}/")


def _save_elsewhere(repository: Repository, place: str, cause: str) -> str:
    """Move a repository's folder to where it outlasts the run, and return a note that says so."""
    if os.path.isdir(repository.folder):
        private_folder(os.path.dirname(place))
        os.rename(repository.folder, place)
    copy = repository._replace(folder=place).copy
    failure = f"What the agent did with git could not be brought into {repository.top}. {cause}".strip()
    if not os.path.exists(f"{copy}/HEAD"):
        return f"{failure} It is in {place}. Run no git there, since the agent could write its settings."
    return f"{failure} Its commits are in a repository of their own: `git fetch {shlex.quote(copy)} HEAD` takes them."
