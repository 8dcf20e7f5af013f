"""The method that lists the chats held in Cursor's editor, from the guard's record."""

from outrider.core import replies, states
from outrider.core.options import choice
from outrider.daemon.app import RequestContext
from outrider.daemon.guard.record_writer import RecordWriter
from outrider.daemon.methods.parameters import MAX_COUNT, Limit, resolve_repo
from outrider.guard.record import conversations
from outrider.guard.record.store import Record


async def list_chats(
    context: RequestContext,
    cwd: str,
    limit: Limit | None,
    status: str | None = None,
    repo: str | None = None,
    since: float | None = None,
) -> list[replies.EditorChat]:
    """List the recorded conversations that belong to no session, the last used first."""
    status = choice("status", status, (*states.STATUSES, conversations.UNKNOWN))
    folder = await resolve_repo(repo, cwd)
    delegated = context.supervisor.store.conversations()
    most = min(limit or MAX_COUNT, MAX_COUNT)

    def read(record: Record) -> list[replies.EditorChat]:
        return conversations.recent(
            record, folder=folder, status=status, since=since, delegated=delegated, limit=most
        )

    return await context.daemon.service(RecordWriter).use_apart(read)
