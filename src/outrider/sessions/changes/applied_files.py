"""What a session's applies have done to each file, and so what is left to apply. All of it blocks."""

from collections.abc import Iterable
from typing import NamedTuple

from outrider.host.apply.change_plan import Plan
from outrider.host.git import readable
from outrider.host.snapshots.compare import Change, Kind
from outrider.host.snapshots.manifest import ABSENT
from outrider.sessions.store.rows import Applied, SessionRow


class Taken(NamedTuple):
    """What an apply did with one file. Each field is an entry."""

    before: bytes  # The user's file before it,
    after: bytes  # and after it.
    source: bytes  # The agent's file.
    # The next merge's base: the file at the start, with only the lines that applies really brought. A line that the
    # user had written too is not among them, so the agent's taking it back does not take theirs.
    base: bytes


def taken_by(plan: Plan, applies: Iterable[Applied]) -> dict[bytes, Taken]:
    """These applies as one: each file as it was before the first, and as the last left it."""
    taken: dict[bytes, Taken] = {}
    for applied in applies:
        for path, row in plan.recall(applied.table).items():
            latest = Taken(*row)
            earlier = taken.get(path)
            is_unbroken = earlier and earlier.after == latest.before
            taken[path] = latest._replace(before=earlier.before) if earlier and is_unbroken else latest
    return taken


def taken_so_far(plan: Plan, session: SessionRow, start: str) -> dict[bytes, Taken]:
    """`start` is the snapshot that the agent's work began from."""
    taken = {}
    if session.applied_snapshot:
        for path, change in plan.changes(start, session.applied_snapshot).items():
            taken[path] = Taken(change.old, change.new, change.new, change.new)
    return taken | taken_by(plan, session.applies)


def left_out(session: SessionRow, path: bytes) -> bool:
    """Whether `--keep-mine` has left out a part of the agent's change to that file."""
    return any(readable(path) in applied.left_out for applied in session.applies)


def whole_change(plan: Plan, start: str, now: str) -> dict[bytes, Change]:
    """All that the agent has changed."""
    changes = plan.changes(start, now)
    if plan.snapshots.load(start).exact:
        return changes
    # Format 1 did not record a worktree's ignored files, so any of them may be the agent's.
    unseen = plan.snapshots.load(now).unseen
    return {path: Change(ABSENT, entry, Kind.IGNORED) for path, entry in unseen.items()} | changes


def offered(plan: Plan, taken: dict[bytes, Taken], start: str, now: str) -> dict[bytes, Change]:
    """The agent's whole change, and the applied files that it has since put back as they were at the start."""
    changes = whole_change(plan, start, now)
    put_back = plan.as_on_disk(now, plan.snapshots.entries_at(now, taken.keys() - changes.keys()))
    return changes | {path: Change(entry, entry) for path, entry in put_back.items()}


def new_since(taken: dict[bytes, Taken], changes: dict[bytes, Change]) -> dict[bytes, Change]:
    """Each of these files that no apply has seen as it is now, with its change since the last that saw it."""
    fresh = {}
    for path, change in changes.items():
        if path not in taken:
            fresh[path] = change
        elif taken[path].source != change.new:
            fresh[path] = Change(taken[path].source, change.new, change.kind)
    return fresh


def without_ignored(changes: dict[bytes, Change]) -> dict[bytes, Change]:
    return {path: change for path, change in changes.items() if change.kind is not Kind.IGNORED}
