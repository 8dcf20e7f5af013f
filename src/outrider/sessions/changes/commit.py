"""`apply --commit`: one commit of all that was applied and is not committed yet, and of nothing else."""

from collections.abc import Collection

from msgspec import structs

from outrider.core import states
from outrider.core.errors import Conflict, NeedsConfirmation, RepositoryError
from outrider.core.next_steps import (
    Command,
    Option,
    advice,
)
from outrider.core.wording import one_line
from outrider.host.apply.change_plan import Plan, planning
from outrider.host.git import Git, readable
from outrider.host.git.partial_commit import CommitRefused, commit_files
from outrider.host.git.threads import in_thread
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.manifest import ABSENT
from outrider.sessions.changes import applied_files, net_change
from outrider.sessions.changes.applied_files import Taken
from outrider.sessions.store.rows import Applied, ChangeOperation, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_COMMITTED_BEFORE = "All of it was committed before."


def vouch(
    snapshots: Snapshots, session: SessionRow, runs: list[RunRow], now: str, *, force: bool
) -> list[str]:
    """Blocks. Raises unless the checks passed on the files of `now`. With `force`, that is only a note."""
    doubt = _doubt(snapshots, session, runs, now)
    if doubt is None:
        return []
    if force:
        return [f"Its checks did not pass on these files: {doubt}."]
    raise NeedsConfirmation(
        f"Nothing was changed: {session.title!r} is not committed, because {doubt}.",
        advice(
            "Send the agent a message, which runs the checks again; apply it without ",
            Option("commit"),
            "; or commit it all the same with: ",
            Command("apply", session.title, ("commit", "force"), ticked=False),
        ),
    )


def _doubt(snapshots: Snapshots, session: SessionRow, runs: list[RunRow], now: str) -> str | None:
    run = _last_checked(session, runs)
    if run is None:
        return None
    if failed := [check.command for check in run.checks if not check.passed]:
        return f"its checks failed ({one_line('; '.join(failed), 300)})"
    if run.status != states.COMPLETED:
        return f"its run ended as {run.status} before its checks passed"
    if not (run.passed and run.end_snapshot):
        return "its checks did not run"
    later = [file.path for file in snapshots.changes(run.end_snapshot, now)]
    if session.worktree and session.check_artifacts.keys() & later:
        # What set-up and earlier checks left is in the run's snapshots, but is not applied.
        offered = {file.path for file in snapshots.changes(session.worktree.start, now)}
        later = [path for path in later if path in offered or path not in session.check_artifacts]
    return f"files changed after its checks had passed ({_named(later)})" if later else None


def require_no_own_edits(plan: Plan, session: SessionRow, about_to_apply: Collection[bytes]) -> None:
    """Blocks. A file that has an uncommitted change must have it from an apply alone."""
    pending = _rows(plan, _uncommitted_applies(plan.snapshots.top, session))
    statuses = _statuses(Git(plan.snapshots.top))
    dirty = statuses.keys() & {*pending, *about_to_apply}
    committed = _in_head(plan.snapshots, dirty)

    def is_own(path: bytes) -> bool:
        mine = plan.current(path)
        if row := pending.get(path):
            return not (
                plan.is_same_to_git(path, mine, row.after)
                and plan.is_same_to_git(path, row.before, committed[path])
            )
        # Git also calls a file modified when only what its filter strips has changed.
        return statuses[path] != b" M" or not plan.is_same_to_git(path, mine, committed[path])

    if own := [readable(path) for path in sorted(dirty) if is_own(path)]:
        raise Conflict(
            f"Nothing was changed: the commit would take in your own edits to {one_line(', '.join(own), 500)}.",
            advice(
                "Commit those first, or apply without ", Option("commit"), " and make the commit yourself."
            ),
        )


async def commit(
    supervisor: Supervisor, session: SessionRow, move: ChangeOperation, message: str
) -> ChangeOperation:
    """Either there is a commit that holds the change, or this raises."""

    def save(applies: list[Applied]) -> None:
        with supervisor.store.transaction():
            supervisor.store.save_session(structs.replace(session, applies=applies))

    snapshots = net_change.snapshots_of(supervisor.home, session, move.repo)
    pending = await in_thread(_uncommitted_applies, move.repo, session)
    if session.applies and not pending:
        return structs.replace(
            move, commit=session.applies[-1].commit, notes=[*move.notes, _COMMITTED_BEFORE]
        )
    try:
        made, notes = await in_thread(_commit, snapshots, session, pending, message)
    except CommitRefused as refusal:
        save([*session.applies[:-1], await in_thread(_with_hooks_edits, snapshots, pending)])
        raise RepositoryError(
            f"The change was applied, but git did not commit it: {refusal.cause}",
            "Mend that and repeat this command, or commit it yourself.",
        ) from None
    save([structs.replace(each, commit=made) if each in pending else each for each in session.applies])
    return structs.replace(move, commit=made, notes=[*move.notes, *notes])


def _commit(
    snapshots: Snapshots, session: SessionRow, pending: list[Applied], message: str
) -> tuple[str, list[str]]:
    git = Git(snapshots.top)
    with snapshots.in_use() as repository, planning(snapshots) as plan:
        rows = {path: row for path, row in _rows(plan, pending).items() if row.before != row.after}
        if paths := _statuses(git).keys() & rows.keys():
            commit_files(
                snapshots.top, paths, message, index=repository.index_file, scratch=snapshots.store.scratch()
            )
        # With no status, the user has either committed the change or thrown it away.
        elif not rows or any(plan.current(path) != row.after for path, row in rows.items()):
            raise RepositoryError(
                f"No commit was made: your tree has no uncommitted change from {session.title!r}.",
                advice(
                    Command("diff", session.title, ("all",)),
                    " shows its change",
                    Option("all", aside=", and {} applies that again"),
                    ".",
                ),
            )
    in_head = _in_head(snapshots, rows)
    outside = [readable(path) for path, row in rows.items() if row.after and not in_head[path]]
    if len(outside) == len(rows):
        raise RepositoryError(
            f"The change was applied, but git ignores it or leaves it to a nested repository: {_named(outside)}.",
            "Commit it yourself.",
        )
    outside += [path for each in pending for path in each.ignored]
    notes = (
        [f"Not in the commit, being ignored or in a nested repository: {_named(outside)}"] if outside else []
    )
    return git.run("rev-parse", "HEAD").decode().strip(), notes


def _with_hooks_edits(snapshots: Snapshots, pending: list[Applied]) -> Applied:
    """The last apply, with what a hook that refused the commit did to its files. A repeat can then commit that."""
    with planning(snapshots) as plan:
        rows = applied_files.taken_by(plan, pending[-1:])
        for path, row in _rows(plan, pending).items():
            if plan.current(path) != row.after:
                rows[path] = rows.get(path, row._replace(before=row.after))._replace(after=plan.current(path))
        return structs.replace(pending[-1], table=plan.remember(rows))


def _last_checked(session: SessionRow, runs: list[RunRow]) -> RunRow | None:
    """The last run that had checks, and whose change stands."""
    return next((run for run in reversed(runs) if run.options.checks and run.id not in session.undone), None)


def _uncommitted_applies(top: str, session: SessionRow) -> list[Applied]:
    """Those that have no commit; or else those of the last commit, if the branch no longer has that."""
    pending = [each for each in session.applies if not each.commit]
    last = session.applies[-1].commit if session.applies else None
    if pending or last is None or Git(top).ask("merge-base", "--is-ancestor", last, "HEAD") is not None:
        return pending
    return [each for each in session.applies if each.commit == last]


def _rows(plan: Plan, applies: list[Applied]) -> dict[bytes, Taken]:
    """What these applies did to the files that may be committed."""
    ignored = {path for each in applies for path in each.ignored}
    return {
        path: row
        for path, row in applied_files.taken_by(plan, applies).items()
        if readable(path) not in ignored
    }


def _named(paths: list[str]) -> str:
    return one_line(", ".join(paths), 500)


def _statuses(git: Git) -> dict[bytes, bytes]:
    """Each path with its two letters of status."""
    status = git.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return {entry[3:]: entry[:2] for entry in status.split(b"\0")[:-1]}


def _in_head(snapshots: Snapshots, paths: Collection[bytes]) -> dict[bytes, bytes]:
    if not paths or Git(snapshots.top).ask("rev-parse", "--quiet", "--verify", "HEAD") is None:
        return dict.fromkeys(paths, ABSENT)
    return snapshots.entries_at(snapshots.of_commit("HEAD"), paths)
