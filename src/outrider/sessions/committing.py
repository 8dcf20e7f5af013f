"""`apply --commit`: one commit of all that was applied and is not committed yet, and of nothing else."""

import subprocess
from collections.abc import Collection

from msgspec import structs

from outrider.core import states
from outrider.core.errors import Conflict, NeedsConfirmation, RepositoryError
from outrider.core.wording import command, one_line
from outrider.host import caller
from outrider.host.git import Git, readable
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.record import ABSENT
from outrider.host.spawning import spawn
from outrider.host.threads import in_thread
from outrider.host.transplant import Plan, planning
from outrider.sessions import applied, changes
from outrider.sessions.applied import Taken
from outrider.sessions.records import Move, Run, Session
from outrider.sessions.supervisor import Supervisor

_ELSEWHERE = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
_UNTRACKED = b"??"


def require_passed(session: Session, runs: list[Run]) -> None:
    run = _last_checked(session, runs)
    if run is None or run.passed:
        return
    failed = [check.command for check in run.checks if not check.passed]
    if failed:
        cause = f"its checks failed ({one_line('; '.join(failed), 300)})"
    elif run.status != states.COMPLETED:
        cause = f"its run ended as {run.status} before its checks passed"
    else:
        cause = "its checks did not run"
    raise NeedsConfirmation(
        f"Nothing was changed: {session.title!r} is not committed, because {cause}.",
        f"Have the agent mend it, apply it without --commit, or commit it all the same with:"
        f" {command('apply', session.title, '--commit', '--force')}",
    )


def doubts(snapshots: Snapshots, session: Session, runs: list[Run], now: str) -> list[str]:
    """Blocks. What the user should know about the checks of a change that is being committed."""
    run = _last_checked(session, runs)
    if run is None:
        return []
    if not run.passed:
        return ["Its checks did not pass."]
    later = [file.path for file in snapshots.changes(run.closing, now)] if run.closing else []
    return [f"These changed after the checks had passed: {one_line(', '.join(later), 500)}"] if later else []


def require_no_own_edits(plan: Plan, session: Session, about_to_apply: Collection[bytes]) -> None:
    """Blocks. A file that has an uncommitted change must have it from an apply alone."""
    pending = _pending(plan, session)
    dirty = _uncommitted(Git(plan.snapshots.top)).keys() & {*pending, *about_to_apply}
    committed = _in_head(plan.snapshots, dirty & pending.keys())

    def is_from_apply(path: bytes) -> bool:
        row = pending.get(path)
        if row is None or plan.current(path) != row.after:
            return False
        return plan.is_stored_as(path, row.before, committed[path])

    if own := [readable(path) for path in sorted(dirty) if not is_from_apply(path)]:
        raise Conflict(
            f"Nothing was changed: the commit would take in your own edits to {one_line(', '.join(own), 500)}.",
            "Commit those first, or apply without --commit and make the commit yourself.",
        )


async def commit(supervisor: Supervisor, session: Session, move: Move, message: str) -> Move:
    """Either there is a commit that holds the change, or this raises."""
    snapshots = changes.snapshots_of(supervisor.home, session, move.repo)
    made, notes = await in_thread(_commit, snapshots, session, message)
    applies = [structs.replace(each, commit=each.commit or made) for each in session.applies]
    with supervisor.store.transaction():
        supervisor.store.save_session(structs.replace(session, applies=applies))
    return structs.replace(move, commit=made, notes=[*move.notes, *notes])


def _commit(snapshots: Snapshots, session: Session, message: str) -> tuple[str, list[str]]:
    git = Git(snapshots.top, variables={"GIT_LITERAL_PATHSPECS": "1"})
    with planning(snapshots) as plan:
        pending = {path: row for path, row in _pending(plan, session).items() if row.before != row.after}
        gone = [readable(path) for path, row in pending.items() if plan.current(path) != row.after]
    statuses = {path: status for path, status in _uncommitted(git).items() if path in pending}
    if statuses:
        _run_commit(git, snapshots.top, statuses, message)
    elif not pending and (earlier := [each.commit for each in session.applies if each.commit]):
        return earlier[-1], ["All of it was committed before."]
    elif gone or not pending:
        raise RepositoryError(
            f"No commit was made: your tree has no uncommitted change from {session.title!r}.",
            f"`{command('diff', session.title, '--all')}` shows its change, and --all applies that again.",
        )
    # With no status, somebody has committed it: the user, or a daemon that was then killed.
    in_head = _in_head(snapshots, pending)
    outside = [readable(path) for path, row in pending.items() if row.after and not in_head[path]]
    named = one_line(", ".join(outside), 500)
    if len(outside) == len(pending):
        raise RepositoryError(
            f"The change was applied, but git ignores it or leaves it to a nested repository: {named}.",
            "Commit it yourself.",
        )
    notes = [f"Not in the commit, being ignored or in a nested repository: {named}"] if outside else []
    return git.run("rev-parse", "HEAD").decode().strip(), notes


def _run_commit(git: Git, top: str, statuses: dict[bytes, bytes], message: str) -> None:
    """As the user would commit, with their hooks and signing. What else they have staged stays staged."""
    new = b"".join(path + b"\0" for path, status in statuses.items() if status == _UNTRACKED)
    git.run("update-index", "--add", "-z", "--stdin", stdin=new)
    words = ["git", "--literal-pathspecs", "commit", "-q", "--only", "-m", message]
    env = {name: value for name, value in caller.current().env.items() if name not in _ELSEWHERE}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with spawn([*words, "--pathspec-from-file=-", "--pathspec-file-nul"], env, cwd=top, **pipes) as child:
        said, _ = child.communicate(b"\0".join(statuses))
    if child.returncode:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=new)
        raise RepositoryError(
            f"The change was applied, but git did not commit it: {one_line(readable(said), 500)}",
            "Mend that and repeat this command, or commit it yourself.",
        )


def _last_checked(session: Session, runs: list[Run]) -> Run | None:
    """The last run that had checks, and whose change stands."""
    return next((run for run in reversed(runs) if run.options.checks and run.id not in session.undone), None)


def _pending(plan: Plan, session: Session) -> dict[bytes, Taken]:
    return applied.taken_by(plan, [each for each in session.applies if not each.commit])


def _uncommitted(git: Git) -> dict[bytes, bytes]:
    """Each path with its two letters of status."""
    status = git.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return {entry[3:]: entry[:2] for entry in status.split(b"\0")[:-1]}


def _in_head(snapshots: Snapshots, paths: Collection[bytes]) -> dict[bytes, bytes]:
    if not paths or Git(snapshots.top).ask("rev-parse", "--quiet", "--verify", "HEAD") is None:
        return dict.fromkeys(paths, ABSENT)
    return snapshots.entries_at(snapshots.of_commit("HEAD"), paths)
