"""What a session's applies have done to each file, and so what is left to apply. All of it blocks."""

from collections.abc import Iterable
from typing import NamedTuple

from outrider.host.apply.change_plan import ChangePlan
from outrider.host.git.command import readable
from outrider.host.snapshots.compare import Change, ChangeKind
from outrider.host.snapshots.manifest import ABSENT
from outrider.sessions.store.rows import Applied, SessionRow


class AppliedFile(NamedTuple):
    """What an apply did with one file. Each field is a snapshot's entry: `MODE OBJECT`, or empty if absent."""

    before: bytes  # The user's file before the apply.
    after: bytes  # The user's file after it.
    source: bytes  # The agent's file.
    # The next merge's base: the file at the start, with only the lines that applies really brought. A line that the
    # user had written too is not among them, so the agent's taking it back does not take the user's.
    base: bytes


def applied_by(plan: ChangePlan, applies: Iterable[Applied]) -> dict[bytes, AppliedFile]:
    """Treat these applies as one: each file as it was before the first, and as the last left it.

    If the user changed a file between two of them, it counts only from the later one.
    """
    files: dict[bytes, AppliedFile] = {}
    for applied in applies:
        for path, entries in plan.load_versions(applied.table).items():
            latest = AppliedFile(*entries)
            earlier = files.get(path)
            if earlier and earlier.after == latest.before:
                latest = latest._replace(before=earlier.before)
            files[path] = latest
    return files


def applied_so_far(plan: ChangePlan, session: SessionRow, start: str) -> dict[bytes, AppliedFile]:
    """Return what all the session's applies did. `start` is the snapshot that the agent's work began from."""
    files = {}
    if session.applied_snapshot:
        for path, change in plan.changes(start, session.applied_snapshot).items():
            files[path] = AppliedFile(change.old, change.new, change.new, change.new)
    return files | applied_by(plan, session.applies)


def was_left_out(session: SessionRow, path: bytes) -> bool:
    """Whether `--keep-mine` has left out a part of the agent's change to that file."""
    return any(readable(path) in applied.left_out for applied in session.applies)


def whole_change(plan: ChangePlan, start: str, now: str) -> dict[bytes, Change]:
    """Return all that the agent has changed."""
    changes = plan.changes(start, now)
    if plan.snapshots.load(start).exact:
        return changes
    # Format 1 did not keep a worktree's ignored files, so any of them may be the agent's.
    unseen = plan.snapshots.load(now).outside_git
    return {path: Change(ABSENT, entry, ChangeKind.IGNORED) for path, entry in unseen.items()} | changes


def offered(plan: ChangePlan, applied: dict[bytes, AppliedFile], start: str, now: str) -> dict[bytes, Change]:
    """Return the agent's whole change, and the applied files that it has since put back as they were at the start."""
    changes = whole_change(plan, start, now)
    put_back = plan.snapshots.entries_at(now, applied.keys() - changes.keys())
    return changes | {path: Change(entry, entry) for path, entry in plan.as_on_disk(now, put_back).items()}


def new_since(applied: dict[bytes, AppliedFile], changes: dict[bytes, Change]) -> dict[bytes, Change]:
    """Pick the files that no apply has seen as they are now, each with its change since the last that saw it."""
    new = {}
    for path, change in changes.items():
        if path not in applied:
            new[path] = change
        elif applied[path].source != change.new:
            new[path] = Change(applied[path].source, change.new, change.kind)
    return new


def without_ignored(changes: dict[bytes, Change]) -> dict[bytes, Change]:
    return {path: change for path, change in changes.items() if change.kind is not ChangeKind.IGNORED}
