"""Taking back a run's change, or a whole session's, and bringing it back.

An undo remembers what it really did to each file. Bringing the change back reverses that, and no more.
"""

from typing import NamedTuple

from msgspec import structs

from outrider.core.diff.unified import fingerprint, wording_fingerprint
from outrider.core.errors import NeedsConfirmation, Unsupported
from outrider.core.next_steps import (
    Command,
    Note,
    Option,
    advice,
)
from outrider.core.wording import one_line
from outrider.host.apply.change_plan import Plan
from outrider.host.git import readable
from outrider.host.snapshots.compare import Change
from outrider.sessions.changes import net_change, transaction
from outrider.sessions.changes.transaction import ChangeRequest, Planned
from outrider.sessions.store import edits
from outrider.sessions.store.edits import EditFingerprints
from outrider.sessions.store.rows import ChangeOperation, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_LISTED = 30


class Scope(NamedTuple):
    """What to take back. `run` is None where the caller named the session."""

    run: RunRow | None
    all_runs: bool
    edits_only: bool  # Leave alone the files that changed by more than the agent's edits.
    replace_mine: bool  # Where there is a conflict, restore the file as it was before the run.


async def undo(
    supervisor: Supervisor, session: SessionRow, scope: Scope, terms: ChangeRequest
) -> ChangeOperation:
    if move := transaction.repeated(session, terms):
        return move
    store, top = supervisor.store, session.place.repo
    last = scope.run or store.shown_run(session.number)
    named = store.runs_of(session.number) if scope.all_runs else [last] if last else []
    runs = [run for run in named if run.start_snapshot and run.options.writes_here]
    if any(run.files != [] and run not in runs for run in named):
        raise Unsupported(
            f"{session.title!r} has no snapshots to undo from: it ran at Cursor, or outside git.",
            advice(Command("diff", session.title), " shows its edits."),
        )
    if not runs:
        return ChangeOperation(terms.id, "undone", top, [], last.id if last else None)
    edited = {run.id: edits.fingerprints_of(store, run.number) for run in runs}
    undoing = _Undoing(session, scope, terms, runs, edited)
    _, move = await transaction.carry_out(supervisor, session, top, terms, undoing.decide)
    return move


class _Undoing:
    def __init__(
        self,
        session: SessionRow,
        scope: Scope,
        terms: ChangeRequest,
        runs: list[RunRow],
        edited: dict[str, dict[str, EditFingerprints]],
    ) -> None:
        self._session = session
        self._scope = scope
        self._terms = terms
        self._runs = runs
        self._edited = edited

    def decide(self, plan: Plan) -> Planned:
        done = set(self._session.undone)
        if self._terms.everything:
            done -= set(self._session.partly_undone)
        standing = [run for run in self._runs if run.id not in done]
        notes: list[Note] = []
        if standing:
            action = "undone"
            session, left_alone = self._take_back(plan, standing)
            notes += left_alone
        else:
            action = "redone"
            session = self._bring_back(plan)
        if session.has_applied:
            apply = Command("apply", session.title, ticked=False)
            notes.append(advice("This is the worktree. To carry it over: ", apply))
        last = self._runs[-1]
        show_diff = Command("diff", last.id)
        if self._scope.all_runs:
            show_diff = Command("diff", session.title, ("all",))
        cure = transaction.conflict_cure(show_diff, self._again(last.id).adding(*self._choice()))
        if standing:
            effect = " instead, those files become as they were before the run."
            cure = advice(cure, "\nWith ", Option("replace_mine"), effect)
        return Planned(action, session, last, notes, cure)

    def _take_back(self, plan: Plan, runs: list[RunRow]) -> tuple[SessionRow, list[str]]:
        ends = {run.id: self._ends(plan, run) for run in runs}
        changed = {name: plan.changes(*pair) for name, pair in ends.items()}
        others = set()
        if not self._terms.everything:
            for run in runs:
                others |= _unexplained(plan, changed[run.id], self._edited[run.id], run.rewritten)
        if others and not self._scope.edits_only:
            raise self._doubt(others)
        session, tables, has_moved = self._session, {}, False
        for name in reversed(changed):
            earlier = plan.recall(session.undos[name]) if name in session.undos else {}
            back = {
                path: change.reversed()
                for path, change in changed[name].items()
                if path not in others and path not in earlier
            }
            is_exact = plan.snapshots.load(ends[name][0]).exact
            made = plan.merge(back, exact=is_exact, replace=self._scope.replace_mine)
            tables[name] = {**earlier, **{path: (change.old, change.new) for path, change in made.items()}}
            has_moved |= bool(made)
        notes = _notes(others, [path for pair in ends.values() for path in plan.snapshots.past_limit(*pair)])
        # An undo that found nothing to do must not turn the next one into a redo.
        if not has_moved:
            return session, notes
        partly = [name for name in session.partly_undone if name not in changed]
        partly += [name for name in changed if others.intersection(changed[name])]
        return structs.replace(
            session,
            undone=list(dict.fromkeys([*session.undone, *changed])),
            partly_undone=partly,
            undos=session.undos | {name: plan.remember(rows) for name, rows in tables.items()},
        ), notes

    def _bring_back(self, plan: Plan) -> SessionRow:
        session, names = self._session, [run.id for run in self._runs]
        for run in self._runs:
            if token := session.undos.get(run.id):
                plan.merge(
                    {path: Change(new, old) for path, (old, new) in plan.recall(token).items()}, exact=True
                )
            else:  # Format 1 did not remember what an undo did.
                plan.merge(plan.changes(*self._ends(plan, run)), exact=False)
        undone = [name for name in session.undone if name not in names]
        undos = {name: token for name, token in session.undos.items() if name not in names}
        partly = [name for name in session.partly_undone if name not in names]
        return structs.replace(session, undone=undone, partly_undone=partly, undos=undos)

    def _ends(self, plan: Plan, run: RunRow) -> tuple[str, str]:
        """A run whose closing snapshot failed is compared with the work tree as it is now."""
        assert run.start_snapshot
        return run.start_snapshot, run.end_snapshot or net_change.snapshot_now(
            plan.snapshots, self._session, run.start_snapshot
        )

    def _doubt(self, paths: set[bytes]) -> NeedsConfirmation:
        listed = [readable(path) for path in sorted(paths)[:_LISTED]]
        if len(paths) > _LISTED:
            listed.append("and more")
        again = self._again(self._scope.run.id if self._scope.run else self._session.title)
        if self._terms.keep_mine:
            again = again.adding("keep_mine")
        return NeedsConfirmation(
            "Nothing was undone. These changed during the run by more than the agent's edits, so by its shell"
            " commands, by a check or by you:\n" + "".join(f"  {path}\n" for path in listed),
            advice(
                "To leave them as they are, add ",
                Option("edits_only"),
                ". To take them back too: ",
                again.adding("all"),
            ),
        )

    def _again(self, name: str) -> Command:
        if self._scope.all_runs:
            return Command("undo", self._session.title, ("all_runs",), ticked=False)
        return Command("undo", name, ticked=False)

    def _choice(self) -> list[str]:
        if self._terms.everything:
            return ["all"]
        return ["edits_only"] if self._scope.edits_only else []


def _unexplained(
    plan: Plan, changed: dict[bytes, Change], edited: dict[str, EditFingerprints], by_checks: list[str]
) -> set[bytes]:
    """The files that the agent's edits alone did not take from the opening snapshot to the closing one.

    `by_checks` changed while the checks ran. The user may have done that, unless only their spaces changed.
    """
    known = {path: edited[readable(path)] for path in changed if readable(path) in edited}
    plan.fetch([entry for path in known for entry in changed[path][:2]])

    def is_explained(path: bytes) -> bool:
        change, edit = changed[path], known[path]
        text = plan.text(change.new)
        is_formatted = readable(path) in by_checks and edit.wording == wording_fingerprint(text)
        if edit.left != fingerprint(text) and not is_formatted:
            return False
        # Restoring a deleted file takes nobody's line away.
        return not change.new or edit.found == fingerprint(plan.text(change.old))

    return {path for path in changed if path not in known or not is_explained(path)}


def _notes(left_alone: set[bytes], past_limit: list[str]) -> list[str]:
    notes = []
    if left_alone:
        notes.append(f"Left as they are: {one_line(', '.join(map(readable, sorted(left_alone))), 500)}")
    if past_limit:
        notes.append(
            f"Too large to have been copied, so not restored: {one_line(', '.join(past_limit), 500)}"
        )
    return notes
