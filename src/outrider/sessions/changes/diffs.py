"""The diff of a run or of a session, and what `apply` would take that it does not show."""

from typing import NamedTuple

from outrider.core.errors import RepositoryError
from outrider.core.next_steps import Command, Note, advice
from outrider.core.wording import one_line
from outrider.host.apply.change_plan import planning
from outrider.host.git import readable
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.compare import Kind
from outrider.sessions.changes import applied_files, edit_events, net_change
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import ChangedFile, RunRow, SessionRow


class Diff(NamedTuple):
    files: list[ChangedFile]
    patch: bytes
    notes: list[Note]


async def diff(home: Home, store: Store, session: SessionRow, shown: RunRow | None) -> Diff:
    """The net change of the run `shown`, or with none, of the whole session."""
    snapshots, runs = net_change.snapshots_of(home, session), store.runs_of(session.number)
    writing = [run for run in ([shown] if shown else runs) if _may_have_written(run)]
    if session.worktree:
        return await in_thread(_of_worktree, snapshots, session, shown)
    notes = _apply_takes_more(session, _elsewhere_on_branch(session, runs, shown) if shown else [])
    on_a_vm = writing[-1] if writing and not writing[-1].options.writes_here else None
    if shown is None and on_a_vm and on_a_vm.fork and on_a_vm.end_snapshot:
        return await in_thread(_between, snapshots, on_a_vm.fork, on_a_vm.end_snapshot)
    if not any(run.start_snapshot for run in writing) or (on_a_vm and not on_a_vm.start_snapshot):
        files, text = await edit_events.net_edits(store, *(run.number for run in writing))
        return Diff(files, text.encode(), notes)
    files, patch = await in_thread(_of_runs, snapshots, session, writing, whole=shown is None)
    return Diff(files, patch, notes)


def _may_have_written(run: RunRow) -> bool:
    return run.options.mode != "plan" and (run.is_live or run.files != [])


def _between(snapshots: Snapshots, before: str, after: str) -> Diff:
    return Diff(net_change.changed_files(snapshots, before, after), snapshots.patch(before, after), [])


def _of_runs(
    snapshots: Snapshots, session: SessionRow, runs: list[RunRow], *, whole: bool
) -> tuple[list[ChangedFile], bytes]:
    seen = [run for run in runs if run.start_snapshot]
    before, after = str(seen[0].start_snapshot), seen[-1].end_snapshot
    if after is None or (whole and session.undone):
        after = net_change.snapshot_now(snapshots, session, before)
    # What the user changed between runs, in files that no run touched, is not the session's.
    are_known = whole and all(not run.is_live and run.files is not None for run in runs)
    only = {file.path for run in runs for file in run.files or ()} if are_known else None
    files = [
        file
        for file in net_change.changed_files(snapshots, before, after)
        if only is None or file.path in only
    ]
    return files, snapshots.patch(before, after, only)


def _of_worktree(snapshots: Snapshots, session: SessionRow, shown: RunRow | None) -> Diff:
    assert session.worktree
    start = session.worktree.start
    if shown is None:
        now = net_change.snapshot_now(snapshots, session, start)
        notes = _unshown(snapshots, session, now, None)
        return Diff(net_change.changed_files(snapshots, start, now), snapshots.patch(start, now), notes)
    ends = None
    if shown.start_snapshot:
        ends = (
            shown.start_snapshot,
            shown.end_snapshot or net_change.snapshot_now(snapshots, session, shown.start_snapshot),
        )
    try:
        now = net_change.snapshot_now(snapshots, session, start)
        notes = _unshown(snapshots, session, now, ends or (start, start))
    except RepositoryError:  # A run's diff needs no worktree.
        notes = []
    return (
        Diff(net_change.changed_files(snapshots, *ends), snapshots.patch(*ends), notes)
        if ends
        else Diff([], b"", notes)
    )


def _unshown(
    snapshots: Snapshots, session: SessionRow, now: str, shown: tuple[str, str] | None
) -> list[Note]:
    """`shown` are the two ends of the diff, or None if that is the whole session's."""
    assert session.worktree
    with planning(snapshots) as plan:
        taken = applied_files.taken_so_far(plan, session, session.worktree.start)
        offered = applied_files.new_since(
            taken, applied_files.offered(plan, taken, session.worktree.start, now)
        )
        in_diff = plan.changes(*shown) if shown else offered
    more, unseen = [], []
    for path, change in sorted(applied_files.without_ignored(offered).items()):
        if change.kind is not Kind.SEEN:
            unseen.append(readable(path))
        elif in_diff.get(path) != change:
            more.append(readable(path))
    notes = _apply_takes_more(session, more)
    if unseen:
        notes.append(
            f"`apply` would also take changes that git does not see, in: {one_line(', '.join(unseen), 500)}"
        )
    return notes


def _elsewhere_on_branch(session: SessionRow, runs: list[RunRow], shown: RunRow) -> list[str]:
    """The files of a cloud session's other runs since the last apply. To know more would take a fetch."""
    if not any(run.branch and not run.options.writes_here for run in runs):
        return []
    names = [run.id for run in runs]
    last_applied = session.applies[-1].run if session.applies else None
    since = runs[names.index(last_applied) + 1 :] if last_applied in names else runs
    return sorted({file.path for run in since if run.id != shown.id for file in run.files or ()})


def _apply_takes_more(session: SessionRow, paths: list[str]) -> list[Note]:
    if not paths:
        return []
    fact = f"`apply` would take more than this shows, in: {one_line(', '.join(paths), 500)}."
    return [advice(fact, " To see all of it: ", Command("diff", session.title, ("all",), ticked=False))]
