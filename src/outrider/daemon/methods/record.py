"""What the guard's record adds to lists of sessions."""

from outrider.core import states
from outrider.core.options import choice
from outrider.daemon.app import RequestContext
from outrider.daemon.guard.record_writer import RecordWriter
from outrider.daemon.methods.queries import Limit
from outrider.guard.record.conversations import UNKNOWN, recent
from outrider.host.git.threads import in_thread
from outrider.sessions.lookup import find_place


async def conversations(
    call: RequestContext,
    cwd: str,
    limit: Limit | None,
    status: str | None = None,
    repo: str | None = None,
    since: float | None = None,
) -> object:
    """Those that are no session's, the last used first."""
    status = choice("status", status, (*states.STATUSES, UNKNOWN))
    folder = repo and (await in_thread(find_place, repo, cwd, gone_ok=True))[0].repo
    known, most = delegated(call), min(limit or 2**40, 2**40)
    return await call.daemon.part(RecordWriter).use_apart(
        lambda record: recent(record, folder=folder, status=status, since=since, delegated=known, limit=most)
    )


def delegated(call: RequestContext) -> list[str]:
    """Cursor's ids for the conversations of our own sessions."""
    return call.supervisor.store.conversations()
