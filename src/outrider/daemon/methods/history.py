"""Searching, tidying and adding up what is stored.

Methods that change a session take its id: asked again after a restart, a title's start could name another.
"""

import asyncio
import heapq
import os
import re
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, structs

from outrider.core.errors import UnknownEntry, UnknownSession
from outrider.core.options import choice
from outrider.daemon.app import RequestContext
from outrider.daemon.guard.unknown_session_hint import refuse_conversation
from outrider.daemon.methods.queries import Limit
from outrider.daemon.services.maintenance import Maintenance
from outrider.host.git.threads import in_thread
from outrider.host.search_index import words_of
from outrider.sessions import moved_repository, titles
from outrider.sessions.lookup import find_place, find_session
from outrider.sessions.results import report
from outrider.sessions.run import credentials
from outrider.sessions.store.database import SessionFilter
from outrider.sessions.store.search import SEARCHED_KINDS, find
from outrider.sessions.store.usage import GROUPINGS, totals

_LINES = 2000
_MOST = 2**40
# JSON may hold these as they are, but a terminal obeys some, and some readers end a line at others.
_ACTIVE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

Start = Annotated[int, Meta(ge=0, le=_MOST)]


async def search(
    call: RequestContext,
    text: str,
    cwd: str,
    offset: Start,
    limit: Limit,
    session: str | None = None,
    repo: str | None = None,
    kind: str | None = None,
) -> object:
    """Over the sessions and the guard's record together, newest first."""
    words, kind = words_of(text), choice("kind", kind, SEARCHED_KINDS)
    history, end = call.daemon.part(Maintenance), offset + min(limit, _MOST)
    folder = None if repo is None else (await in_thread(find_place, repo, cwd, gone_ok=True))[0].repo
    on_record, uids = os.path.isdir(call.daemon.home.record), None
    if session is not None:
        try:
            uids, on_record = {call.find(session)[0].uid}, False
        except UnknownSession as error:
            with suppress(UnknownEntry):
                if on_record:
                    return (await _recorded(call, words, folder, kind, end, session))[offset:]
            raise error
    if folder is not None:
        in_repo = call.supervisor.store.session_uids(SessionFilter(repo=folder))
        uids = in_repo if uids is None else uids & in_repo
    hits = await history.do(lambda: asyncio.to_thread(find, call.daemon.home, words, uids, kind, end))
    recorded = await _recorded(call, words, folder, kind, end) if on_record else []
    return list(heapq.merge(hits, recorded, key=lambda hit: -hit["ts"]))[offset:end]


async def _recorded(
    call: RequestContext,
    words: list[str],
    folder: str | None,
    kind: str | None,
    limit: int,
    name: str | None = None,
) -> list[dict[str, Any]]:
    from outrider.daemon.guard.record_writer import RecordWriter
    from outrider.daemon.methods.record import delegated
    from outrider.guard.record import search

    known = delegated(call)
    return await call.daemon.part(RecordWriter).use_apart(
        lambda record: search.find(
            record, words, folder=folder, conversation=name, delegated=known, kind=kind, limit=limit
        )
    )


async def identify(call: RequestContext, sessions: list[str]) -> object:
    found = {}
    for name in sessions:
        try:
            session, _ = find_session(call.supervisor.store, name)
        except UnknownSession:
            await refuse_conversation(call.daemon, name)
            raise
        found[session.uid] = {"session": session.title, "id": session.uid}
    return list(found.values())


async def rename(call: RequestContext, id: str, title: str) -> object:
    supervisor = call.supervisor
    async with call.intake.locked(id):
        session, _ = call.find(id)
        title = call.intake.free_title(
            credentials.redactor_for(call.env).text(titles.checked(title)), session
        )
        with supervisor.store.transaction():
            supervisor.store.save_session(structs.replace(session, title=title))
        session.title = title
    await supervisor.store.flush()
    return report(supervisor, session, None)


async def remove(call: RequestContext, ids: list[str], force: bool = False, cwd: str | None = None) -> object:
    history, store = call.daemon.part(Maintenance), call.supervisor.store
    sessions = [session for uid in ids if (session := store.session_by_uid(uid))]
    sessions = [
        await moved_repository.followed_if_gone(call.intake, call.supervisor, each, cwd) for each in sessions
    ]
    # A run that was started on a phone is live too.
    adoption = call.daemon.adoption(call.env)
    await asyncio.gather(*(adoption.look(each, call.env, afresh=True) for each in sessions))
    notes = (await history.do(lambda: history.removal.remove(sessions, force=force))).notes
    return {"erased": not history.removal.unfinished} | ({"notes": notes} if notes else {})


async def gc(call: RequestContext, before: float | None, dry_run: bool, force: bool = False) -> object:
    history = call.daemon.part(Maintenance)
    if not dry_run:
        from outrider.guard.rescue.storage import RescueStore

        await history.do(lambda: asyncio.to_thread(RescueStore(call.daemon.home).tidy))
    return await history.do(lambda: history.collector.collect(before, dry_run=dry_run, force=force))


async def span(call: RequestContext) -> object:
    """When the first and the last run were made."""
    return call.supervisor.store.run_time_span()


async def usage(
    call: RequestContext,
    by: list[str],
    since: float | None,
    days: Annotated[list[tuple[float, str]], Meta(min_length=1)],
) -> object:
    chosen = list(dict.fromkeys(str(choice("grouping", name, GROUPINGS)) for name in by))
    return await asyncio.to_thread(totals, call.supervisor.store.path, chosen, since or 0, days)


async def lines(call: RequestContext, id: str, offset: Start, limit: Limit) -> object:
    """Events as JSON Lines, which the client need not take apart."""
    page = call.supervisor.store.events.page(call.find(id)[0].number, offset, min(limit, _LINES), None)
    text = b"\n".join((*page.events, b"")).decode()
    if not text.isascii() or "\x7f" in text:
        text = _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return {"text": text, "next": page.next}
