"""A session's snapshots, and the change between two of them less what checks and set-up left.

The plain functions block.
"""

import os

from outrider.host.git import Git, readable
from outrider.host.paths import Home, snapshot_folder
from outrider.host.snapshots import Snapshots
from outrider.sessions.store.rows import ChangedFile, SessionRow


def snapshots_of(home: Home, session: SessionRow, top: str | None = None) -> Snapshots:
    """All of a session's snapshots share a store, whichever work tree they are of."""
    folder = snapshot_folder(os.path.join(home.sessions, session.uid))
    # A session that was made from an address has no checkout but the one that it is applied to.
    return Snapshots(top or session.place.repo, folder, home, session.repo if session.place.cwd else top)


def now(snapshots: Snapshots, session: SessionRow, since: str) -> str:
    """A snapshot of the session's work tree, to compare with `since`."""
    return tidied(snapshots, session, since, snapshots.take(since))


def so_far(snapshots: Snapshots, session: SessionRow, opening: str) -> list[ChangedFile]:
    """What a live run has changed."""
    return listed(snapshots, opening, tidied(snapshots, session, opening, snapshots.glance(opening)))


def listed(snapshots: Snapshots, before: str, after: str) -> list[ChangedFile]:
    return [ChangedFile(*change) for change in snapshots.changes(before, after)]


def tidied(snapshots: Snapshots, session: SessionRow, before: str, after: str) -> str:
    """`after` without the files that are still just as a check or a set-up left them.

    A new one that has since been added to git is somebody's work.
    """
    changed = snapshots.compare(before, after) if session.check_artifacts else {}
    stray = {
        path
        for path, change in changed.items()
        if session.check_artifacts.get(readable(path)) == change.new.decode()
    }
    if new := {path for path in stray if not changed[path].old}:
        stray -= new.intersection(Git(snapshots.top).run("ls-files", "-z").split(b"\0"))
    return snapshots.without(before, after, stray) if stray else after
