"""Listing the chats that were held in Cursor's editor, together with Outrider's own sessions."""

from __future__ import annotations

import os
import time

from outrider.client import messages, operations
from outrider.core import replies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.keywords import StrPath
    from outrider.client.operations import ClientBase
    from outrider.client.pool import Steps

EDITOR = "editor"


def list_with_editor_chats(
    client: ClientBase,
    /,
    *,
    status: str | None = None,
    runtime: str | None = None,
    repo: StrPath | None = None,
    since: float | None = None,
    offset: int = 0,
    limit: int | None = 50,
) -> Steps[list[replies.Overview]]:
    """List as `list` does, and add the chats that the guard has recorded. Their runtime is `editor`."""
    only_chats = (runtime or "").lower() == EDITOR
    # A negative offset is passed on as it is, for the daemon to refuse.
    only_sessions = runtime or offset < 0 or not os.path.isdir(client.pool.home.record)
    if only_sessions and not only_chats:
        sessions = yield from operations.list_sessions(
            client, status=status, runtime=runtime, repo=repo, since=since, offset=offset, limit=limit
        )
        return list(sessions)
    end = None if limit is None else offset + limit
    sessions = []
    if not only_chats:
        sessions = yield from operations.list_sessions(
            client, status=status, repo=repo, since=since, limit=end
        )
    params = {"status": status, "since": since, "limit": end, **messages.repo_filter(repo)}
    chats = replies.EditorChat.list_of((yield "record.conversations", params))
    return _merged(sessions, chats)[offset:end]


def _merged(sessions: list[replies.Result], chats: list[replies.EditorChat]) -> list[replies.Overview]:
    """Merge two lists that each have the last used first."""
    if not (sessions and chats):
        return [*sessions, *chats]
    from heapq import merge

    return list(merge(sessions, chats, key=_idle_s))


def _idle_s(overview: replies.Overview) -> float:
    if overview.last_activity_s is None:
        return time.time() - overview.created
    return overview.last_activity_s
