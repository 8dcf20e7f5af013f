"""The methods that search, rename, remove, add up and export what is stored.

Those that change a session take its id: asked again after a restart, the start of a title could name another.
"""

import asyncio
import heapq
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from outrider.core import replies
from outrider.core.errors import UnknownEntry, UnknownSession
from outrider.core.options import choice
from outrider.daemon.app import RequestContext
from outrider.daemon.guard.unknown_session_hint import refuse_conversation
from outrider.daemon.methods.parameters import MAX_COUNT, Days, Limit, Offset, resolve_repo
from outrider.daemon.services.maintenance import Maintenance
from outrider.host.search_index import words_of
from outrider.sessions import moved_repository, titles
from outrider.sessions.lookup import find_session
from outrider.sessions.results import result_of
from outrider.sessions.run import credentials
from outrider.sessions.store import search as session_search
from outrider.sessions.store.database import SessionFilter
from outrider.sessions.store.usage import GROUPINGS, totals

if TYPE_CHECKING:
    from outrider.guard.record.store import Record

_EXPORTED_LINES = 2000
# JSON may hold these as they are, but a terminal obeys some, and some readers end a line at others.
_CONTROL_CHARACTER = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _Query(NamedTuple):
    """What a search looks for, in the sessions and in the guard's record alike."""

    words: list[str]
    kind: str | None
    repo: str | None
    limit: int


async def search(
    context: RequestContext,
    text: str,
    cwd: str,
    offset: Offset,
    limit: Limit,
    session: str | None = None,
    repo: str | None = None,
    kind: str | None = None,
) -> list[replies.SearchHit]:
    """Search the sessions and the guard's record together, and return the newest hits first."""
    query = _Query(
        words=words_of(text),
        kind=choice("kind", kind, session_search.SEARCHED_KINDS),
        repo=await resolve_repo(repo, cwd),
        limit=offset + min(limit, MAX_COUNT),
    )
    if session is not None:
        hits = await _search_one(context, query, session)
    else:
        in_sessions = await _search_sessions(context, query, None)
        in_chats = await _search_chats(context, query, None) if _has_record(context) else []
        hits = list(heapq.merge(in_sessions, in_chats, key=lambda hit: -hit.ts))
    return hits[offset : query.limit]


async def _search_one(context: RequestContext, query: _Query, name: str) -> list[replies.SearchHit]:
    """Search the session with that name, or else the editor's chat."""
    try:
        session, _ = context.find(name)
    except UnknownSession:
        if _has_record(context):
            with suppress(UnknownEntry):
                return await _search_chats(context, query, name)
        raise
    return await _search_sessions(context, query, {session.uid})


async def _search_sessions(
    context: RequestContext, query: _Query, uids: set[str] | None
) -> list[replies.SearchHit]:
    """Search those sessions, or with None, all."""
    if query.repo is not None:
        in_repo = context.supervisor.store.session_uids(SessionFilter(repo=query.repo))
        uids = in_repo if uids is None else uids & in_repo
    home = context.daemon.home
    return await context.daemon.service(Maintenance).do(
        lambda: asyncio.to_thread(session_search.find, home, query.words, uids, query.kind, query.limit)
    )


async def _search_chats(context: RequestContext, query: _Query, name: str | None) -> list[replies.SearchHit]:
    """Search the editor's chat with that name, or with None, all."""
    from outrider.daemon.guard.record_writer import RecordWriter
    from outrider.guard.record import search as record_search

    delegated = context.supervisor.store.conversations()

    def find(record: "Record") -> list[replies.SearchHit]:
        return record_search.find(
            record,
            query.words,
            folder=query.repo,
            conversation=name,
            delegated=delegated,
            kind=query.kind,
            limit=query.limit,
        )

    return await context.daemon.service(RecordWriter).use_apart(find)


def _has_record(context: RequestContext) -> bool:
    return os.path.isdir(context.daemon.home.record)


async def identify(context: RequestContext, sessions: list[str]) -> list[replies.SessionName]:
    """Find the title and the id of each session that is named. One that is named twice is listed once."""
    by_uid = {}
    for name in sessions:
        try:
            session, _ = find_session(context.supervisor.store, name)
        except UnknownSession:
            await refuse_conversation(context.daemon, name)
            raise
        by_uid[session.uid] = replies.SessionName(session=session.title, id=session.uid)
    return list(by_uid.values())


async def rename(context: RequestContext, id: str, title: str) -> replies.Result:
    store = context.supervisor.store
    async with context.intake.locked(id):
        session, _ = context.find(id)
        redacted = credentials.redactor_for(context.env).text(titles.checked(title))
        title = context.intake.free_title(redacted, session)
        with store.transaction():
            store.save_session(structs.replace(session, title=title))
        session.title = title
    await store.flush()
    return result_of(context.supervisor, session, None)


async def remove(
    context: RequestContext, ids: list[str], force: bool = False, cwd: str | None = None
) -> replies.Removal:
    """Remove those sessions for good. An id that is gone already is no error, since this may be a repeat."""
    maintenance = context.daemon.service(Maintenance)
    sessions = []
    for uid in ids:
        if session := context.supervisor.store.session_by_uid(uid):
            sessions.append(
                await moved_repository.followed_if_gone(context.intake, context.supervisor, session, cwd)
            )
    # A run that was started on a phone is live too.
    adoption = context.daemon.adoption(context.env)
    await asyncio.gather(
        *(adoption.adopt_new_runs(session, context.env, refresh=True) for session in sessions)
    )
    removed = await maintenance.do(lambda: maintenance.removal.remove(sessions, force=force))
    erased = not maintenance.removal.unfinished
    if removed.notes:
        return replies.Removal(erased=erased, notes=removed.notes)
    return replies.Removal(erased=erased)


async def collect_garbage(
    context: RequestContext, before: float | None, dry_run: bool, force: bool = False
) -> replies.GcReport:
    maintenance = context.daemon.service(Maintenance)
    if not dry_run:
        from outrider.guard.rescue.storage import RescueStore

        await maintenance.do(lambda: asyncio.to_thread(RescueStore(context.daemon.home).tidy))
    return await maintenance.do(lambda: maintenance.collector.collect(before, dry_run=dry_run, force=force))


async def get_time_span(context: RequestContext) -> tuple[float | None, float | None]:
    """Return when the first and the last run were made."""
    return context.supervisor.store.run_time_span()


async def add_up_usage(
    context: RequestContext, by: list[str], since: float | None, days: Days
) -> replies.UsageReport:
    groupings = [str(choice("grouping", name, GROUPINGS)) for name in by]
    distinct = list(dict.fromkeys(groupings))
    return await asyncio.to_thread(totals, context.supervisor.store.path, distinct, since or 0, days)


async def export_lines(context: RequestContext, id: str, offset: Offset, limit: Limit) -> replies.EventLines:
    """Return a page of events as JSON Lines, which the client need not take apart."""
    session, _ = context.find(id)
    page = context.supervisor.store.events.page(session.number, offset, min(limit, _EXPORTED_LINES), None)
    text = b"\n".join((*page.events, b"")).decode()
    if not text.isascii() or "\x7f" in text:  # This test is far quicker than the search.
        text = _CONTROL_CHARACTER.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return replies.EventLines(text=text, next=page.next)
