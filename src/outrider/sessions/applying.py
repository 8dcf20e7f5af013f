"""Bringing what a session's worktree or branch has gained into the user's tree."""

import asyncio
import subprocess

from msgspec import structs

from outrider.core.errors import Conflict, RepositoryError, Unsupported
from outrider.core.runtime import Env
from outrider.core.wording import one_line
from outrider.host.git import Git, readable, top_level
from outrider.host.origin import github_url
from outrider.sessions import changes, housing, moves
from outrider.sessions.records import Move, Session
from outrider.sessions.supervisor import Supervisor

_ELSEWHERE = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


async def apply(
    supervisor: Supervisor, session: Session, terms: moves.Terms, cwd: str, env: Env, commit: str | None
) -> Move:
    """`commit` is None for no commit, and empty for one under the session's title."""
    move = session.last_move
    if move is None or move.id != terms.id:
        move = await _merge(supervisor, session, terms, cwd, env, committing=commit is not None)
    if commit is None or not move.files:
        return move
    return structs.replace(move, commit=await asyncio.to_thread(_commit, move, commit or session.title, env))


async def _merge(
    supervisor: Supervisor, session: Session, terms: moves.Terms, cwd: str, env: Env, *, committing: bool
) -> Move:
    since = None if terms.everything else session.applied
    home, runs, notes = supervisor.home, supervisor.store.runs_of(session.number), []
    if session.worktree:
        top, before = session.worktree.origin, since or session.worktree.start
        after = await asyncio.to_thread(changes.now, home, session, before)
        if nested := housing.nested_work(home, session, after):
            notes.append(f"Nested repositories are not applied: {', '.join(nested)}")
    elif branch := next((run.branch for run in reversed(runs) if run.branch), None):
        top = await asyncio.to_thread(_checkout_for, session, cwd)
        snapshots = changes.snapshots_of(home, session, top)
        _, fork, after = await asyncio.to_thread(changes.pushed, snapshots, top, branch, runs[0], env)
        before = since or fork
    elif any(run.options.writes_here for run in runs):
        raise Unsupported(
            f"{session.title!r} works in {session.place.repo} itself, so there is nothing to merge.",
            "To take its change back, or restore it, use `outrider undo SESSION`.",
        )
    else:
        raise Unsupported(
            f"{session.title!r} has no worktree, and pushed no branch.", "There is nothing to apply."
        )
    if committing:
        paths = await asyncio.to_thread(changes.snapshots_of(home, session, top).entries, before, after)
        if dirty := sorted(set(paths) & set(await asyncio.to_thread(_uncommitted, Git(top)))):
            named = one_line(", ".join(map(readable, dirty)), 500)
            raise Conflict(
                f"Nothing was changed: the commit would take in your own edits to {named}.",
                "Commit those first, or apply without --commit.",
            )
    move = Move(terms.id, "applied", top, [], None, notes)
    return await moves.carry_out(
        supervisor, session, move, (before, after), runs[-1] if runs else None, terms, applied=after
    )


def _checkout_for(session: Session, cwd: str) -> str:
    """A session that was made from an address applies to the checkout that the caller is in."""
    if session.place.cwd:
        return session.place.repo
    top = top_level(cwd)
    address = github_url(Git(top).ask("config", "remote.origin.url") or "") if top else None
    if top and address and address.lower() == session.place.repo.lower():
        return top
    raise RepositoryError(f"{cwd} is not a checkout of {session.place.repo}.", "Run this in one.")


def _uncommitted(git: Git) -> dict[bytes, bytes]:
    """Each path with its two letters of status."""
    status = git.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return {entry[3:]: entry[:2] for entry in status.split(b"\0")[:-1]}


def _commit(move: Move, message: str, env: Env) -> str:
    """As the user would commit, with their hooks and signing. What else they have staged stays staged."""
    git, ours = Git(move.repo, env=env), {file.path for file in move.files}
    # Nothing differs if an earlier daemon got as far as the commit.
    if paths := {path: state for path, state in _uncommitted(git).items() if readable(path) in ours}:
        new = b"".join(path + b"\0" for path, state in paths.items() if state == b"??")
        git.run("update-index", "--add", "-z", "--stdin", stdin=new)
        done = subprocess.run(
            [
                "git",
                "--literal-pathspecs",
                "commit",
                "-q",
                "--only",
                "-m",
                message,
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ],
            input=b"\0".join(paths),
            cwd=move.repo,
            env={name: value for name, value in env.items() if name not in _ELSEWHERE},
            capture_output=True,
        )
        if done.returncode:
            git.run("update-index", "--force-remove", "-z", "--stdin", stdin=new)
            said = one_line(readable(done.stdout + done.stderr), 500)
            raise RepositoryError(
                f"The change was applied, but git did not commit it: {said}", "Commit it yourself."
            )
    return git.run("rev-parse", "HEAD").decode().strip()
