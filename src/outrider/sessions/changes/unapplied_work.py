"""What would be lost with a worktree. The answer comes from the files and commits as they are now. All of it blocks."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from outrider.core.wording import command, one_line
from outrider.host.apply.change_plan import Plan, planning
from outrider.host.git import Git, commits, readable
from outrider.host.paths import Home
from outrider.host.rebuildable_files import is_rebuildable
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.compare import Change, Kind
from outrider.host.snapshots.manifest import id_in
from outrider.host.workspace import generated_files
from outrider.sessions.changes import applied_files, net_change
from outrider.sessions.changes.applied_files import Taken
from outrider.sessions.store.rows import SessionRow, Worktree

# An applied line counts as edited, and not as lost, if a new line of the user's is this much like it.
_RESEMBLANCE = 0.5
_LINES_COMPARED = 200


class Loss(NamedTuple):
    """`what` completes the words "The session has", and `rescue` is a sentence."""

    what: str
    rescue: str


def losses(home: Home, session: SessionRow) -> list[Loss]:
    if session.worktree is None or not os.path.isdir(session.place.repo):
        return []
    snapshots, start = net_change.snapshots_of(home, session), session.worktree.start
    now = net_change.snapshot_now(snapshots, session, start)
    with planning(snapshots.of_work_tree(session.worktree.origin)) as plan:
        return [
            *_lost_files(plan, session, start, now),
            *_lost_folders(snapshots, session.worktree, now),
            *_lost_commits(plan, snapshots, session),
        ]


def may_hold_work(top: str) -> bool:
    """For a worktree whose session is not known: whether it has anything that its repository lacks."""
    git = Git(top)
    done = git.attempt("status", "--porcelain", "-z", "--ignored=matching", "--untracked-files=normal")
    if done.returncode or not os.path.exists(os.path.join(top, ".git")):
        return True
    for line in done.stdout.split(b"\0")[:-1]:
        if not (line.startswith(b"!!") and is_rebuildable(top, os.fsdecode(line[3:]))):
            return True
    return bool(commits.only_in_worktree(top))


def _lost_files(plan: Plan, session: SessionRow, start: str, now: str) -> Iterator[Loss]:
    taken = applied_files.taken_so_far(plan, session, start)
    lacking: list[bytes] = []
    ignored: list[bytes] = []
    left_out: list[bytes] = []
    for path, change in applied_files.whole_change(plan, start, now).items():
        result = plan.merged(path, change.old, plan.current(path), change.new)
        was_applied = path in taken and taken[path].source == change.new
        is_there = not result.conflict and result.entry == plan.current(path)
        # The same lines may have come from another session, whose `unapply` would take them away.
        if is_there and (was_applied or change.kind is not Kind.SEEN):
            continue
        if not change.new and (was_applied or change.kind is Kind.IGNORED):
            continue  # A deletion holds nobody's lines.
        if change.kind is Kind.IGNORED and generated_files.is_installers(os.fsdecode(path)):
            continue
        if applied_files.left_out(session, path):
            left_out.append(path)
        elif not (was_applied and _has_lived_on(plan, session, path, change, taken[path])):
            (ignored if change.kind is Kind.IGNORED else lacking).append(path)
    if lacking:
        rescue = f"Take it with `{command('apply', session.title, '--all')}`."
        yield Loss(f"work that your tree lacks ({_named(lacking)})", rescue)
    if ignored:
        rescue = f"Take them with `{command('apply', session.title, '--ignored')}`."
        yield Loss(f"ignored files that your tree lacks ({_named(ignored)})", rescue)
    if left_out:
        rescue = f"`{command('diff', session.title, '--all')}` shows it."
        yield Loss(f"the agent's side of a conflict, which --keep-mine left out ({_named(left_out)})", rescue)


def _has_lived_on(plan: Plan, session: SessionRow, path: bytes, change: Change, taken: Taken) -> bool:
    """For an applied file that the user has since changed: whether they committed it, or only edited its new lines."""
    if commits.has_version(plan.snapshots.top, path, id_in(taken.after), since=session.created):
        return True
    base, mine, agents = (
        set((plan.text(entry) or "").splitlines()) for entry in (change.old, plan.current(path), change.new)
    )
    written, mine_alone = agents - base, list(mine - base - agents)[:_LINES_COMPARED]
    missing = list(written - mine)[:_LINES_COMPARED]
    gone = [line for line in missing if not get_close_matches(line, mine_alone, 1, _RESEMBLANCE)]
    return bool(written) and not gone


def _lost_folders(snapshots: Snapshots, worktree: Worktree, now: str) -> Iterator[Loss]:
    """What `apply` cannot bring."""
    snapshot = snapshots.load(now)
    new = snapshots.new_repositories(worktree.start, now)
    with_commits = [
        readable(path)
        for path in sorted(snapshot.nested)
        if readable(path) not in new
        and commits.lacked_by(
            *(os.path.join(top, os.fsdecode(path)) for top in (snapshots.top, worktree.origin))
        )
    ]
    unreadable = sorted(map(readable, snapshot.unreadable))
    found = {
        "new nested repositories": new,
        "commits in nested repositories": with_commits,
        "ignored files too large to apply": snapshots.past_limit(worktree.start, now),
        "files that cannot be read": unreadable,
    }
    for what, paths in found.items():
        if paths:
            yield Loss(f"{what} ({one_line(', '.join(paths), 200)})", f"Copy them out of {snapshots.top}.")


def _lost_commits(users: Plan, snapshots: Snapshots, session: SessionRow) -> Iterator[Loss]:
    """A commit is safe if a branch has it, or if the worktree's files or the user's have its change."""
    with planning(snapshots) as worktrees:
        # `undo` leaves commits, but the user has chosen to take those files back.
        undone = {path for token in session.undos.values() for path in worktrees.recall(token)}
        for tip in commits.only_in_worktree(snapshots.top):
            change = worktrees.changes(snapshots.of_commit(tip.base), snapshots.of_commit(tip.commit))
            if tip.is_head:
                change = {path: each for path, each in change.items() if path not in undone}
            # Later edits to the lines of HEAD are the work going on. They do not stand for a commit that was left.
            if not any(_has(plan, change, or_edited=tip.is_head) for plan in (worktrees, users)):
                rescue = f"Keep it with `git branch NAME {tip.commit[:12]}`."
                yield Loss(
                    f"a commit that no branch holds ({tip.commit[:12]}, {one_line(tip.subject, 80)!r})",
                    rescue,
                )


def _has(plan: Plan, changed: dict[bytes, Change], *, or_edited: bool) -> bool:
    for path, change in changed.items():
        result = plan.merged(path, change.old, plan.current(path), change.new)
        if change.new and (not or_edited if result.conflict else result.entry != plan.current(path)):
            return False
    return True


def _named(paths: list[bytes]) -> str:
    return one_line(", ".join(map(readable, paths)), 200)
