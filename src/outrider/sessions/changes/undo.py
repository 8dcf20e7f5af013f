"""`undo` takes back a run's change, or a whole session's. A second `undo` brings it back.

An undo remembers what it really did to each file. Bringing the change back reverses that, and no more.
"""

from copy import copy
from typing import NamedTuple

from outrider.core.diff.unified import fingerprint, wording_fingerprint
from outrider.core.errors import NeedsConfirmation, Unsupported
from outrider.core.next_steps import Advice, Command, Note, Option, advice
from outrider.host.apply.change_plan import ChangePlan
from outrider.host.git.command import readable
from outrider.host.snapshots.compare import Change
from outrider.sessions.changes import net_change, transaction
from outrider.sessions.changes.transaction import ChangeRequest, Planned
from outrider.sessions.path_lists import path_list
from outrider.sessions.store import edits
from outrider.sessions.store.edits import EditFingerprints
from outrider.sessions.store.rows import ChangeOperation, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_MOST_PATHS_LISTED = 30


class Scope(NamedTuple):
    """What to take back."""

    run: RunRow | None  # None if the caller named the session.
    all_runs: bool
    edits_only: bool  # Leave alone the files that changed by more than the agent's edits.
    replace_mine: bool  # Where there is a conflict, restore the file as it was before the run.


class _RunChange(NamedTuple):
    """What one run changed between two snapshots."""

    run: RunRow
    start: str
    end: str
    files: dict[bytes, Change]


async def undo(
    supervisor: Supervisor, session: SessionRow, scope: Scope, request: ChangeRequest
) -> ChangeOperation:
    """Take back the runs in scope, or bring them back if all of them are undone."""
    if operation := transaction.already_done(session, request):
        return operation
    store = supervisor.store
    top = session.location.repo
    last = scope.run or store.shown_run(session.number)
    if last is None:
        return ChangeOperation(request.id, "undone", top, [], None)

    runs = []
    for run in store.runs_of(session.number) if scope.all_runs else [last]:
        if run.start_snapshot and run.options.writes_here:
            runs.append(run)
        elif run.files != []:
            raise Unsupported(
                f"{session.title!r} has no snapshots to undo from: it ran at Cursor, or outside git.",
                advice(Command("diff", session.title), " shows its edits."),
            )
    if not runs:
        return ChangeOperation(request.id, "undone", top, [], last.id)
    edits_by_run = {run.id: edits.fingerprints_of(store, run.number) for run in runs}
    planner = _UndoPlanner(session, scope, request, runs, edits_by_run)
    done = await transaction.carry_out(supervisor, session, top, request, planner.decide)
    return done.operation


class _UndoPlanner:
    """Plans one undo. All of it blocks."""

    def __init__(
        self,
        session: SessionRow,
        scope: Scope,
        request: ChangeRequest,
        runs: list[RunRow],
        edits_by_run: dict[str, dict[str, EditFingerprints]],
    ) -> None:
        self._session = session
        self._scope = scope
        self._request = request
        self._runs = runs
        self._edits_by_run = edits_by_run

    def decide(self, plan: ChangePlan) -> Planned:
        undone = set(self._session.undone)
        if self._request.everything:
            undone -= set(self._session.partly_undone)
        standing = [run for run in self._runs if run.id not in undone]
        notes: list[Note] = []
        if standing:
            action = "undone"
            session, notes = self._take_back(plan, standing)
        else:
            action = "redone"
            session = self._bring_back(plan)
        if session.has_applied:
            apply = Command("apply", session.title, ticked=False)
            notes.append(advice("This is the worktree. To carry it over: ", apply))
        return Planned(action, session, self._runs[-1], notes, self._conflict_cure(is_undo=bool(standing)))

    def _take_back(self, plan: ChangePlan, runs: list[RunRow]) -> tuple[SessionRow, list[Note]]:
        changes = [self._change_of(plan, run) for run in runs]
        left_alone = self._files_to_leave(plan, changes)
        too_large = [
            path for change in changes for path in plan.snapshots.past_limit(change.start, change.end)
        ]
        notes = _notes(left_alone, too_large)

        session = self._session
        tables = {}
        changed_a_file = False
        for change in reversed(changes):
            token = session.undos.get(change.run.id)
            undone_before = plan.load_versions(token) if token else {}
            reversal = {
                path: file.reversed()
                for path, file in change.files.items()
                if path not in left_alone and path not in undone_before
            }
            is_exact = plan.snapshots.load(change.start).exact
            merged = plan.merge(reversal, exact=is_exact, replace=self._scope.replace_mine)
            undone_now = {path: (file.old, file.new) for path, file in merged.items()}
            tables[change.run.id] = {**undone_before, **undone_now}
            if merged:
                changed_a_file = True
        # An undo that found nothing to do must not turn the next one into a redo.
        if not changed_a_file:
            return session, notes

        run_ids = [run.id for run in runs]
        after = copy(session)
        after.undone = list(dict.fromkeys([*session.undone, *run_ids]))
        after.partly_undone = [run_id for run_id in session.partly_undone if run_id not in run_ids]
        after.partly_undone += [change.run.id for change in changes if left_alone.intersection(change.files)]
        after.undos = session.undos | {run_id: plan.save_versions(table) for run_id, table in tables.items()}
        return after, notes

    def _files_to_leave(self, plan: ChangePlan, changes: list[_RunChange]) -> set[bytes]:
        """Find the files that may hold more than the agent's edits. Raise unless the caller has said what to do."""
        if self._request.everything:
            return set()
        unexplained = set()
        for change in changes:
            unexplained |= _unexplained(plan, change, self._edits_by_run[change.run.id])
        if unexplained and not self._scope.edits_only:
            raise self._needs_confirmation(unexplained)
        return unexplained

    def _bring_back(self, plan: ChangePlan) -> SessionRow:
        session = self._session
        for run in self._runs:
            if token := session.undos.get(run.id):
                reversal = {path: Change(new, old) for path, (old, new) in plan.load_versions(token).items()}
                plan.merge(reversal, exact=True)
            else:  # Format 1 did not remember what an undo did.
                plan.merge(self._change_of(plan, run).files, exact=False)
        run_ids = {run.id for run in self._runs}
        after = copy(session)
        after.undone = [run_id for run_id in session.undone if run_id not in run_ids]
        after.partly_undone = [run_id for run_id in session.partly_undone if run_id not in run_ids]
        after.undos = {run_id: token for run_id, token in session.undos.items() if run_id not in run_ids}
        return after

    def _change_of(self, plan: ChangePlan, run: RunRow) -> _RunChange:
        """Compare the run's snapshots. If its end snapshot failed, the work tree as it is now stands in."""
        start = run.start_snapshot
        assert start
        end = run.end_snapshot or net_change.snapshot_now(plan.snapshots, self._session, start)
        return _RunChange(run, start, end, plan.changes(start, end))

    def _needs_confirmation(self, paths: set[bytes]) -> NeedsConfirmation:
        listed = [readable(path) for path in sorted(paths)[:_MOST_PATHS_LISTED]]
        if len(paths) > _MOST_PATHS_LISTED:
            listed.append("and more")
        again = self._undo_command(self._scope.run.id if self._scope.run else self._session.title)
        if self._request.keep_mine:
            again = again.adding("keep_mine")
        return NeedsConfirmation(
            "Nothing was undone. The agent's recorded edits do not explain all of the change in these, so part"
            " may be by its shell commands, by a check or by you:\n"
            + "".join(f"  {path}\n" for path in listed),
            advice(
                "To leave them as they are, add ",
                Option("edits_only"),
                ". To take them back too: ",
                again.adding("all"),
            ),
        )

    def _conflict_cure(self, *, is_undo: bool) -> Advice:
        last = self._runs[-1]
        show_diff = Command("diff", last.id)
        if self._scope.all_runs:
            show_diff = Command("diff", self._session.title, ("all",))
        again = self._undo_command(last.id)
        if self._request.everything:
            again = again.adding("all")
        elif self._scope.edits_only:
            again = again.adding("edits_only")
        cure = transaction.conflict_cure(show_diff, again)
        if not is_undo:
            return cure
        effect = " instead, those files become as they were before the run."
        return advice(cure, "\nWith ", Option("replace_mine"), effect)

    def _undo_command(self, target: str) -> Command:
        if self._scope.all_runs:
            return Command("undo", self._session.title, ("all_runs",), ticked=False)
        return Command("undo", target, ticked=False)


def _unexplained(plan: ChangePlan, change: _RunChange, edited: dict[str, EditFingerprints]) -> set[bytes]:
    """Find the files that the agent's edits alone did not take from the start snapshot to the end snapshot."""
    with_edits = {path: file for path, file in change.files.items() if readable(path) in edited}
    plan.unpack([entry for file in with_edits.values() for entry in (file.old, file.new)])

    def is_explained(path: bytes, file: Change) -> bool:
        edit = edited[readable(path)]
        text = plan.text(file.new)
        # If it changed while the checks ran, the user may have done that, unless only its spaces changed.
        was_formatted = readable(path) in change.run.rewritten and edit.wording == wording_fingerprint(text)
        if edit.left != fingerprint(text) and not was_formatted:
            return False
        # Restoring a deleted file takes nobody's line away.
        return not file.new or edit.found == fingerprint(plan.text(file.old))

    explained = {path for path, file in with_edits.items() if is_explained(path, file)}
    return change.files.keys() - explained


def _notes(left_alone: set[bytes], too_large: list[str]) -> list[Note]:
    notes: list[Note] = []
    if left_alone:
        notes.append(f"Left as they are: {path_list(map(readable, sorted(left_alone)))}")
    if too_large:
        notes.append(f"Too large to have been copied, so not restored: {path_list(too_large)}")
    return notes
