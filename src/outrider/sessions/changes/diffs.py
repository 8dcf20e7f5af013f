"""The diff of a run or of a session, with notes on what `apply` would take that the diff does not show."""

from typing import NamedTuple

from outrider.core.errors import RepositoryError
from outrider.core.next_steps import Command, Note, advice
from outrider.host.apply.change_plan import planning
from outrider.host.git.command import readable
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots.compare import ChangeKind
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.changes import applied_files, edit_events, net_change
from outrider.sessions.path_lists import path_list
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import ChangedFile, RunRow, SessionRow


class PatchWithNotes(NamedTuple):
    files: list[ChangedFile]
    patch: bytes
    notes: list[Note]


class _Ends(NamedTuple):
    """The two snapshots that a diff compares."""

    before: str
    after: str


async def diff(home: Home, store: Store, session: SessionRow, run: RunRow | None) -> PatchWithNotes:
    """Return the net change of that run, or with none, of the whole session."""
    snapshots = net_change.snapshots_of(home, session)
    if session.worktree:
        return await in_thread(_of_worktree, snapshots, session, session.worktree.start, run)
    all_runs = store.runs_of(session.number)
    if run is None:
        return await _of_runs(store, snapshots, session, all_runs, is_whole_session=True)
    found = await _of_runs(store, snapshots, session, [run], is_whole_session=False)
    return found._replace(notes=_apply_takes_more(session, _elsewhere_on_branch(session, all_runs, run)))


async def _of_runs(
    store: Store, snapshots: Snapshots, session: SessionRow, runs: list[RunRow], *, is_whole_session: bool
) -> PatchWithNotes:
    """Return the change of runs that had no worktree: from git where they have snapshots, else from their edits."""
    writers = [run for run in runs if _may_have_written(run)]
    has_snapshots = any(run.start_snapshot for run in writers)
    if writers and not writers[-1].options.writes_here:
        on_a_vm = writers[-1]
        if is_whole_session and on_a_vm.fork and on_a_vm.end_snapshot:
            return await in_thread(_between, snapshots, _Ends(on_a_vm.fork, on_a_vm.end_snapshot), [])
        has_snapshots = on_a_vm.start_snapshot is not None
    if has_snapshots:
        return await in_thread(_from_snapshots, snapshots, session, writers, is_whole_session)
    files, patch = await edit_events.net_edits(store, *(run.number for run in writers))
    return PatchWithNotes(files, patch.encode(), [])


def _may_have_written(run: RunRow) -> bool:
    return run.options.mode != "plan" and (run.is_live or run.files != [])


def _between(snapshots: Snapshots, ends: _Ends, notes: list[Note]) -> PatchWithNotes:
    return PatchWithNotes(net_change.changed_files(snapshots, *ends), snapshots.patch(*ends), notes)


def _from_snapshots(
    snapshots: Snapshots, session: SessionRow, runs: list[RunRow], is_whole_session: bool
) -> PatchWithNotes:
    with_snapshots = [run for run in runs if run.start_snapshot]
    before = str(with_snapshots[0].start_snapshot)
    after = with_snapshots[-1].end_snapshot
    if after is None or (is_whole_session and session.undone):
        after = net_change.snapshot_now(snapshots, session, before)
    are_files_known = all(not run.is_live and run.files is not None for run in runs)
    if not (is_whole_session and are_files_known):
        return _between(snapshots, _Ends(before, after), [])
    # What the user changed between runs, in files that no run touched, is not the session's.
    touched = {file.path for run in runs for file in run.files or ()}
    files = [file for file in net_change.changed_files(snapshots, before, after) if file.path in touched]
    return PatchWithNotes(files, snapshots.patch(before, after, touched), [])


def _of_worktree(snapshots: Snapshots, session: SessionRow, start: str, run: RunRow | None) -> PatchWithNotes:
    """Return the change in a worktree that began as the snapshot `start`."""
    if run is None:
        whole = _Ends(start, net_change.snapshot_now(snapshots, session, start))
        return _between(snapshots, whole, _notes_on_unshown(snapshots, session, whole, None))
    shown = _Ends(start, start)  # A run without snapshots has changed nothing.
    if run.start_snapshot:
        end = run.end_snapshot or net_change.snapshot_now(snapshots, session, run.start_snapshot)
        shown = _Ends(run.start_snapshot, end)
    try:
        whole = _Ends(start, net_change.snapshot_now(snapshots, session, start))
        notes = _notes_on_unshown(snapshots, session, whole, shown)
    except RepositoryError:  # A run's diff needs no worktree.
        notes = []
    return _between(snapshots, shown, notes) if run.start_snapshot else PatchWithNotes([], b"", notes)


def _notes_on_unshown(
    snapshots: Snapshots, session: SessionRow, whole: _Ends, shown: _Ends | None
) -> list[Note]:
    """Name what `apply` would take of the `whole` change that the diff lacks. `shown` is None if it is the whole."""
    with planning(snapshots) as plan:
        applied = applied_files.applied_so_far(plan, session, whole.before)
        offered = applied_files.new_since(applied, applied_files.offered(plan, applied, *whole))
        in_diff = plan.changes(*shown) if shown else offered
    not_in_diff = []
    unseen_by_git = []
    for path, change in sorted(applied_files.without_ignored(offered).items()):
        if change.kind is not ChangeKind.SEEN:
            unseen_by_git.append(readable(path))
        elif in_diff.get(path) != change:
            not_in_diff.append(readable(path))
    notes = _apply_takes_more(session, not_in_diff)
    if unseen_by_git:
        notes.append(f"`apply` would also take changes that git does not see, in: {path_list(unseen_by_git)}")
    return notes


def _elsewhere_on_branch(session: SessionRow, runs: list[RunRow], shown: RunRow) -> list[str]:
    """Return the files of a cloud session's other runs since the last apply. To know more would take a fetch."""
    if not any(run.branch and not run.options.writes_here for run in runs):
        return []
    last_applied = session.applies[-1].run if session.applies else None
    paths: set[str] = set()
    for run in reversed(runs):
        if run.id == last_applied:
            break
        if run.id != shown.id:
            paths.update(file.path for file in run.files or ())
    return sorted(paths)


def _apply_takes_more(session: SessionRow, paths: list[str]) -> list[Note]:
    if not paths:
        return []
    fact = f"`apply` would take more than this shows, in: {path_list(paths)}."
    return [advice(fact, " To see all of it: ", Command("diff", session.title, ("all",), ticked=False))]
