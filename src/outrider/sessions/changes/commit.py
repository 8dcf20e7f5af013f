"""`apply --commit`: one commit of all that was applied and is not committed yet, and of nothing else."""

from collections.abc import Collection
from copy import copy

from msgspec import structs

from outrider.core import states
from outrider.core.errors import Conflict, NeedsConfirmation, RepositoryError
from outrider.core.next_steps import Command, Option, advice
from outrider.core.wording import one_line
from outrider.host.apply.change_plan import ChangePlan, planning
from outrider.host.git.command import Git, readable
from outrider.host.git.partial_commit import CommitRefused, commit_files
from outrider.host.git.threads import in_thread
from outrider.host.snapshots.manifest import ABSENT
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.changes import applied_files, net_change
from outrider.sessions.changes.applied_files import AppliedFile
from outrider.sessions.path_lists import path_list
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import Applied, ChangeOperation, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_COMMITTED_BEFORE = "All of it was committed before."
_MODIFIED_UNSTAGED = b" M"


def require_passed_checks(
    snapshots: Snapshots, session: SessionRow, runs: list[RunRow], now: str, *, force: bool
) -> list[str]:
    """Raise unless the checks passed on the snapshot `now`. With `force`, return that as a note. It blocks."""
    reason = _why_unchecked(snapshots, session, runs, now)
    if reason is None:
        return []
    if force:
        return [f"Its checks did not pass on these files: {reason}."]
    raise NeedsConfirmation(
        f"Nothing was changed: {session.title!r} is not committed, because {reason}.",
        advice(
            "Send the agent a message, which runs the checks again; apply it without ",
            Option("commit"),
            "; or commit it all the same with: ",
            Command("apply", session.title, ("commit", "force"), ticked=False),
        ),
    )


def require_no_own_edits(plan: ChangePlan, session: SessionRow, about_to_apply: Collection[bytes]) -> None:
    """Raise if a file of the commit has an uncommitted change that is not from an apply. It blocks."""
    top = plan.snapshots.top
    pending = _committable_files(plan, _uncommitted_applies(top, session))
    statuses = _statuses(Git(top))
    dirty = statuses.keys() & {*pending, *about_to_apply}
    committed = _entries_in_head(plan.snapshots, dirty)

    def has_own_edit(path: bytes) -> bool:
        mine = plan.current(path)
        if file := pending.get(path):
            edited_since = not plan.is_same_to_git(path, mine, file.after)
            return edited_since or not plan.is_same_to_git(path, file.before, committed[path])
        # Git also calls a file modified when only what its filter strips has changed.
        return statuses[path] != _MODIFIED_UNSTAGED or not plan.is_same_to_git(path, mine, committed[path])

    if edited := [readable(path) for path in sorted(dirty) if has_own_edit(path)]:
        raise Conflict(
            f"Nothing was changed: the commit would take in your own edits to {path_list(edited)}.",
            advice(
                "Commit those first, or apply without ", Option("commit"), " and make the commit yourself."
            ),
        )


async def commit(
    supervisor: Supervisor, session: SessionRow, operation: ChangeOperation, message: str
) -> ChangeOperation:
    """Return the operation with a commit that holds the change, or raise."""
    snapshots = net_change.snapshots_of(supervisor.home, session, operation.repo)
    pending = await in_thread(_uncommitted_applies, operation.repo, session)
    if session.applies and not pending:
        notes = [*operation.notes, _COMMITTED_BEFORE]
        return structs.replace(operation, commit=session.applies[-1].commit, notes=notes)
    try:
        new_commit, notes = await in_thread(_commit, snapshots, session, pending, message)
    except CommitRefused as refusal:
        last = await in_thread(_with_hooks_edits, snapshots, pending)
        _save_applies(supervisor.store, session, [*session.applies[:-1], last])
        raise RepositoryError(
            f"The change was applied, but git did not commit it: {refusal.cause}",
            "Mend that and repeat this command, or commit it yourself.",
        ) from None
    applies = [
        structs.replace(applied, commit=new_commit) if applied in pending else applied
        for applied in session.applies
    ]
    _save_applies(supervisor.store, session, applies)
    return structs.replace(operation, commit=new_commit, notes=[*operation.notes, *notes])


def _why_unchecked(snapshots: Snapshots, session: SessionRow, runs: list[RunRow], now: str) -> str | None:
    """Say why the checks do not vouch for the snapshot `now`. Return None if they do, or there are none."""
    with_checks = [run for run in runs if run.options.checks and run.id not in session.undone]
    if not with_checks:
        return None
    run = with_checks[-1]
    if failed := [check.command for check in run.checks if not check.passed]:
        return f"its checks failed ({one_line('; '.join(failed), 300)})"
    if run.status != states.COMPLETED:
        return f"its run ended as {run.status} before its checks passed"
    if not (run.passed and run.end_snapshot):
        return "its checks did not run"
    changed_since = [file.path for file in snapshots.changes(run.end_snapshot, now)]
    if session.worktree and session.check_artifacts.keys() & changed_since:
        # What set-up and earlier checks left is in the run's snapshots, but is not applied.
        offered = {file.path for file in snapshots.changes(session.worktree.start, now)}
        changed_since = [
            path for path in changed_since if path in offered or path not in session.check_artifacts
        ]
    if changed_since:
        return f"files changed after its checks had passed ({path_list(changed_since)})"
    return None


def _save_applies(store: Store, session: SessionRow, applies: list[Applied]) -> None:
    changed = copy(session)
    changed.applies = applies
    with store.transaction():
        store.save_session(changed)


def _commit(
    snapshots: Snapshots, session: SessionRow, pending: list[Applied], message: str
) -> tuple[str, list[str]]:
    """Commit the files of these applies. Return the commit that holds them, and notes."""
    git = Git(snapshots.top)
    with snapshots.in_use() as repository, planning(snapshots) as plan:
        files = {
            path: file
            for path, file in _committable_files(plan, pending).items()
            if file.before != file.after
        }
        if paths := _statuses(git).keys() & files.keys():
            commit_files(
                snapshots.top, paths, message, index=repository.index_file, scratch=snapshots.store.scratch()
            )
        # With no status, the user has either committed the change or thrown it away.
        elif not files or any(plan.current(path) != file.after for path, file in files.items()):
            raise RepositoryError(
                f"No commit was made: your tree has no uncommitted change from {session.title!r}.",
                advice(
                    Command("diff", session.title, ("all",)),
                    " shows its change",
                    Option("all", aside=", and {} applies that again"),
                    ".",
                ),
            )

    in_head = _entries_in_head(snapshots, files)
    uncommitted = [readable(path) for path, file in files.items() if file.after and not in_head[path]]
    if len(uncommitted) == len(files):
        raise RepositoryError(
            "The change was applied, but git ignores it or leaves it to a nested repository:"
            f" {path_list(uncommitted)}.",
            "Commit it yourself.",
        )
    for applied in pending:
        uncommitted += applied.ignored
    notes = []
    if uncommitted:
        notes.append(f"Not in the commit, being ignored or in a nested repository: {path_list(uncommitted)}")
    return git.run("rev-parse", "HEAD").decode().strip(), notes


def _with_hooks_edits(snapshots: Snapshots, pending: list[Applied]) -> Applied:
    """Add to the last apply what a hook that refused the commit did to the files, so that a repeat commits that."""
    last = pending[-1]
    with planning(snapshots) as plan:
        files = applied_files.applied_by(plan, [last])
        for path, file in _committable_files(plan, pending).items():
            now = plan.current(path)
            if now == file.after:
                continue
            if path not in files:  # Only an earlier apply changed it.
                files[path] = file._replace(before=file.after)
            files[path] = files[path]._replace(after=now)
        return structs.replace(last, table=plan.save_versions(files))


def _uncommitted_applies(top: str, session: SessionRow) -> list[Applied]:
    """Return the applies that have no commit; or else those of the last commit, if the branch has lost that."""
    pending = [applied for applied in session.applies if not applied.commit]
    last_commit = session.applies[-1].commit if session.applies else None
    if pending or last_commit is None:
        return pending
    if Git(top).ask("merge-base", "--is-ancestor", last_commit, "HEAD") is not None:
        return []
    return [applied for applied in session.applies if applied.commit == last_commit]


def _committable_files(plan: ChangePlan, applies: list[Applied]) -> dict[bytes, AppliedFile]:
    """Return what these applies did, less the files that `--ignored` brought."""
    ignored = {path for applied in applies for path in applied.ignored}
    files = applied_files.applied_by(plan, applies)
    return {path: file for path, file in files.items() if readable(path) not in ignored}


def _statuses(git: Git) -> dict[bytes, bytes]:
    """Return the two letters of `git status`, by path."""
    status = git.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return {entry[3:]: entry[:2] for entry in status.split(b"\0")[:-1]}


def _entries_in_head(snapshots: Snapshots, paths: Collection[bytes]) -> dict[bytes, bytes]:
    if not paths or Git(snapshots.top).ask("rev-parse", "--quiet", "--verify", "HEAD") is None:
        return dict.fromkeys(paths, ABSENT)
    return snapshots.entries_at(snapshots.of_commit("HEAD"), paths)
