"""The Python API for conversations that were held in Cursor itself, in the manner of operations.py."""

from __future__ import annotations

import os
import time

from outrider.client import messages, operations
from outrider.client.results import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from outrider.client.operations import ClientBase
    from outrider.client.pool import Steps

EDITOR = "editor"


def everything(
    client: ClientBase,
    /,
    *,
    runtime: str | None = None,
    offset: int = 0,
    limit: int | None = 50,
    **filters: Any,
) -> Steps[list[Result]]:
    """As `list`, with the conversations that the guard has recorded among the sessions, on the runtime `editor`."""
    only = (runtime or "").lower() == EDITOR
    if not only and (runtime or offset < 0 or not os.path.isdir(client.line.home.record)):
        return (
            yield from operations.sessions(client, runtime=runtime, offset=offset, limit=limit, **filters)
        )
    end = None if limit is None else offset + limit
    sessions = [] if only else (yield from operations.sessions(client, limit=end, **filters))
    cwd = messages.working_folder() if filters.get("repo") else "/"
    recorded = yield "record.conversations", {**filters, "cwd": cwd, "limit": end}
    if sessions and recorded:
        from heapq import merge

        return list(merge(sessions, map(Result, recorded), key=_idle_s))[offset:end]
    return (sessions or [Result(each) for each in recorded])[offset:end]


def _idle_s(result: Result) -> float:
    return time.time() - result.created if result.last_activity_s is None else result.last_activity_s
