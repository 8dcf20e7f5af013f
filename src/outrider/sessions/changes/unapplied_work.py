"""Finds what would be lost with a worktree, from its files and commits as they are now. All of it blocks."""

import os
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from outrider.core.wording import command, one_line
from outrider.host.apply.change_plan import ChangePlan, planning
from outrider.host.git import commits
from outrider.host.git.command import Git, readable
from outrider.host.paths import Home
from outrider.host.rebuildable_files import is_rebuildable
from outrider.host.snapshots.compare import Change, ChangeKind
from outrider.host.snapshots.manifest import id_in
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.host.workspace import generated_files
from outrider.sessions.changes import applied_files, net_change
from outrider.sessions.changes.applied_files import AppliedFile
from outrider.sessions.path_lists import path_list
from outrider.sessions.store.rows import SessionRow, Worktree

# An applied line counts as edited, and not as lost, if a new line of the user's is this much like it.
_RESEMBLANCE = 0.5
_MOST_LINES_COMPARED = 200
_LIST_CHARS = 200
_IGNORED_STATUS = b"!! "


class UnappliedItem(NamedTuple):
    """Something that exists only in the worktree."""

    what: str  # It completes the words "The session has".
    rescue: str  # A sentence that says how to keep it.


def losses(home: Home, session: SessionRow) -> list[UnappliedItem]:
    """List what removing the session's worktree would destroy."""
    if session.worktree is None or not os.path.isdir(session.location.repo):
        return []
    snapshots = net_change.snapshots_of(home, session)
    start = session.worktree.start
    now = net_change.snapshot_now(snapshots, session, start)
    with planning(snapshots.of_work_tree(session.worktree.origin)) as users_tree:
        return [
            *_lost_files(users_tree, session, start, now),
            *_lost_beyond_apply(snapshots, session.worktree, now),
            *_lost_commits(users_tree, snapshots, session),
        ]


def may_hold_work(top: str) -> bool:
    """Whether a worktree whose session is not known has anything that its repository lacks."""
    status = Git(top).attempt("status", "--porcelain", "-z", "--ignored=matching", "--untracked-files=normal")
    if status.returncode or not os.path.exists(os.path.join(top, ".git")):
        return True
    for entry in status.stdout.split(b"\0")[:-1]:
        if not entry.startswith(_IGNORED_STATUS):
            return True
        if not is_rebuildable(top, os.fsdecode(entry.removeprefix(_IGNORED_STATUS))):
            return True
    return bool(commits.only_in_worktree(top))


def _lost_files(users_tree: ChangePlan, session: SessionRow, start: str, now: str) -> Iterator[UnappliedItem]:
    applied_so_far = applied_files.applied_so_far(users_tree, session, start)
    lacking = []
    ignored = []
    left_out = []
    for path, change in applied_files.whole_change(users_tree, start, now).items():
        applied = applied_so_far.get(path)
        if applied and applied.source != change.new:  # The agent has changed it again since.
            applied = None
        if _is_safe(users_tree, path, change, was_applied=applied is not None):
            continue
        if applied_files.was_left_out(session, path):
            left_out.append(path)
        elif applied and _user_has_built_on(users_tree, session, path, change, applied):
            continue
        elif change.kind is ChangeKind.IGNORED:
            ignored.append(path)
        else:
            lacking.append(path)
    if lacking:
        rescue = f"Take it with `{command('apply', session.title, '--all')}`."
        yield UnappliedItem(f"work that your tree lacks ({_named(lacking)})", rescue)
    if ignored:
        rescue = f"Take them with `{command('apply', session.title, '--ignored')}`."
        yield UnappliedItem(f"ignored files that your tree lacks ({_named(ignored)})", rescue)
    if left_out:
        rescue = f"`{command('diff', session.title, '--all')}` shows it."
        yield UnappliedItem(
            f"the agent's side of a conflict, which --keep-mine left out ({_named(left_out)})", rescue
        )


def _is_safe(users_tree: ChangePlan, path: bytes, change: Change, *, was_applied: bool) -> bool:
    """Whether the user's tree has this change for good, or it holds nobody's work."""
    mine = users_tree.current(path)
    merge = users_tree.merge_file(path, change.old, mine, change.new)
    is_in_users_tree = not merge.conflict and merge.entry == mine
    # The same lines may have come from another session, whose `unapply` would take them away.
    if is_in_users_tree and (was_applied or change.kind is not ChangeKind.SEEN):
        return True
    if not change.new and (was_applied or change.kind is ChangeKind.IGNORED):
        return True  # A deletion holds nobody's lines.
    return change.kind is ChangeKind.IGNORED and generated_files.is_installers(os.fsdecode(path))


def _user_has_built_on(
    users_tree: ChangePlan, session: SessionRow, path: bytes, change: Change, applied: AppliedFile
) -> bool:
    """Whether the user, who has changed an applied file since, committed it first or only edited its new lines."""
    if commits.has_version(users_tree.snapshots.top, path, id_in(applied.after), since=session.created):
        return True

    def lines_of(entry: bytes) -> set[str]:
        return set((users_tree.text(entry) or "").splitlines())

    base_lines = lines_of(change.old)
    users_lines = lines_of(users_tree.current(path))
    agents_new_lines = lines_of(change.new) - base_lines
    if not agents_new_lines:
        return False
    users_new_lines = list(users_lines - base_lines - agents_new_lines)[:_MOST_LINES_COMPARED]
    missing = list(agents_new_lines - users_lines)[:_MOST_LINES_COMPARED]
    return all(get_close_matches(line, users_new_lines, 1, _RESEMBLANCE) for line in missing)


def _lost_beyond_apply(snapshots: Snapshots, worktree: Worktree, now: str) -> Iterator[UnappliedItem]:
    """Find what `apply` cannot bring."""
    snapshot = snapshots.load(now)
    new_repositories = snapshots.new_repositories(worktree.start, now)
    with_commits = []
    for path in sorted(snapshot.nested):
        in_worktree = os.path.join(snapshots.top, os.fsdecode(path))
        in_users_tree = os.path.join(worktree.origin, os.fsdecode(path))
        if readable(path) not in new_repositories and commits.has_unshared_commits(
            in_worktree, in_users_tree
        ):
            with_commits.append(readable(path))
    paths_by_kind = {
        "new nested repositories": new_repositories,
        "commits in nested repositories": with_commits,
        "ignored files too large to apply": snapshots.past_limit(worktree.start, now),
        "files that cannot be read": sorted(map(readable, snapshot.unreadable)),
    }
    for kind, paths in paths_by_kind.items():
        if paths:
            yield UnappliedItem(
                f"{kind} ({path_list(paths, _LIST_CHARS)})", f"Copy them out of {snapshots.top}."
            )


def _lost_commits(
    users_tree: ChangePlan, snapshots: Snapshots, session: SessionRow
) -> Iterator[UnappliedItem]:
    """Find the commits that no branch has, and whose change is in neither the worktree's files nor the user's."""
    with planning(snapshots) as worktree:
        # `undo` leaves commits, but the user has chosen to take those files back.
        undone = {path for token in session.undos.values() for path in worktree.load_versions(token)}
        for tip in commits.only_in_worktree(snapshots.top):
            changes = worktree.changes(snapshots.of_commit(tip.base), snapshots.of_commit(tip.commit))
            if tip.is_head:
                changes = {path: change for path, change in changes.items() if path not in undone}
            # Later edits to the lines of HEAD are the work going on. They do not stand for a commit that was left.
            if not any(_has_changes(tree, changes, or_edited=tip.is_head) for tree in (worktree, users_tree)):
                short_id = tip.commit[:12]
                yield UnappliedItem(
                    f"a commit that no branch holds ({short_id}, {one_line(tip.subject, 80)!r})",
                    f"Keep it with `git branch NAME {short_id}`.",
                )


def _has_changes(tree: ChangePlan, changes: dict[bytes, Change], *, or_edited: bool) -> bool:
    """Whether the tree holds all of these changes but deletions. With `or_edited`, a conflict counts as held."""
    for path, change in changes.items():
        if not change.new:
            continue
        current = tree.current(path)
        merge = tree.merge_file(path, change.old, current, change.new)
        is_held = or_edited if merge.conflict else merge.entry == current
        if not is_held:
            return False
    return True


def _named(paths: Iterable[bytes]) -> str:
    return path_list(map(readable, paths), _LIST_CHARS)
