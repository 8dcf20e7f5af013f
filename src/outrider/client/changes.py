"""The Python API's operations on what a run changed: show it, undo it and apply it."""

from __future__ import annotations

from outrider.client import messages
from outrider.core import replies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from outrider.client.operations import Handle
    from outrider.client.pool import Steps


def changes(handle: Handle, *, all: bool = False) -> Steps[replies.Diff]:
    """Return the run's net change, or with `all` the session's: its `files`, and its `patch` as bytes.

    Its `notes` say what `apply` would take besides.
    """
    params = {"session": handle.id, "whole": all, "cwd": messages.working_folder_if_any()}
    reply = yield "reading.diff", params
    return replies.Diff.of(reply | {"patch": reply["patch"].encode("latin-1")})


def diff(handle: Handle, *, all: bool = False) -> Steps[str]:
    """Return the run's net change, or with `all` the session's, as a unified diff."""
    change = yield from changes(handle, all=all)
    return change.patch.decode(errors="replace")


def undo(
    handle: Handle,
    *,
    all: bool = False,
    edits_only: bool = False,
    all_runs: bool = False,
    keep_mine: bool = False,
    replace_mine: bool = False,
) -> Steps[replies.ChangeOperation]:
    """Take back the run's change, or with `all_runs` the session's. If that was done, bring it back.

    Changes that no edit event explains are taken back too with `all`, and left alone with `edits_only`.
    A conflict is settled for the user's side with `keep_mine`, and against it with `replace_mine`.
    """
    params = {
        "cwd": messages.working_folder_if_any(),
        "everything": all,
        "edits_only": edits_only,
        "all_runs": all_runs,
        "keep_mine": keep_mine,
        "replace_mine": replace_mine,
    }
    return change_files("moves.undo", handle.id, params)


def apply(
    handle: Handle,
    *,
    commit: str | bool = False,
    force: bool = False,
    all: bool = False,
    ignored: bool = False,
    keep_mine: bool = False,
) -> Steps[replies.ChangeOperation]:
    """Merge the session's worktree or branch into the user's tree. `commit` is True, or the commit's message.

    `all` also brings what was applied before, and `ignored` the files that git ignores. `force` commits though the
    checks did not pass.
    """
    params = {
        "cwd": messages.working_folder(),
        "commit": _commit_message(commit),
        "force": force,
        "everything": all,
        "ignored": ignored,
        "keep_mine": keep_mine,
    }
    return change_files("moves.apply", handle.id, params)


def _commit_message(commit: str | bool) -> str | None:
    """Give `commit` as the daemon takes it: None makes no commit, and empty text leaves the message to it."""
    if isinstance(commit, bool):
        return "" if commit else None
    return commit


def unapply(handle: Handle, *, keep_mine: bool = False) -> Steps[replies.ChangeOperation]:
    """Take the last apply back out of the user's tree."""
    params = {"cwd": messages.working_folder_if_any(), "keep_mine": keep_mine}
    return change_files("moves.unapply", handle.id, params)


def change_files(method: str, session: str, params: Mapping[str, object]) -> Steps[replies.ChangeOperation]:
    """Ask for an undo, an apply or an unapply. It has an id, so that asking again after a restart does it once."""
    reply = yield method, {"session": session, "id": messages.new_id(), **params}
    return replies.ChangeOperation.of(reply)
