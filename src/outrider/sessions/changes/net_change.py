"""A session's snapshots, and the change between two of them less what checks and set-up left.

All but `snapshots_of` block.
"""

import os

from outrider.host.git.command import Git, readable
from outrider.host.paths import Home, snapshot_folder
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.store.rows import ChangedFile, SessionRow


def snapshots_of(home: Home, session: SessionRow, top: str | None = None) -> Snapshots:
    """Return the session's snapshots, of its own work tree or of `top`. They all share one store."""
    folder = snapshot_folder(os.path.join(home.sessions, session.uid))
    # A session that was made from an address has no checkout but the one that it is applied to.
    checkout = session.repo if session.location.cwd else top
    return Snapshots(top or session.location.repo, folder, home, checkout)


def snapshot_now(snapshots: Snapshots, session: SessionRow, since: str) -> str:
    """Take a snapshot of the session's work tree, to compare with `since`."""
    return without_artifacts(snapshots, session, since, snapshots.take(since))


def changed_so_far(snapshots: Snapshots, session: SessionRow, start: str) -> list[ChangedFile]:
    """Return what a live run has changed since its start snapshot."""
    now = without_artifacts(snapshots, session, start, snapshots.take_tree_only(start))
    return changed_files(snapshots, start, now)


def changed_files(snapshots: Snapshots, before: str, after: str) -> list[ChangedFile]:
    return [ChangedFile(*change) for change in snapshots.changes(before, after)]


def without_artifacts(snapshots: Snapshots, session: SessionRow, before: str, after: str) -> str:
    """Return the snapshot `after` less the files that are still just as a check or a set-up left them."""
    if not session.check_artifacts:
        return after
    changed = snapshots.compare(before, after)
    artifacts = set()
    for path, change in changed.items():
        if session.check_artifacts.get(readable(path)) == change.new.decode():
            artifacts.add(path)
    # A new one that has since been added to git is somebody's work.
    if new := {path for path in artifacts if not changed[path].old}:
        tracked = Git(snapshots.top).run("ls-files", "-z").split(b"\0")
        artifacts -= new.intersection(tracked)
    return snapshots.without(before, after, artifacts) if artifacts else after
