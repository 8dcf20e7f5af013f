"""Serves the list of sessions, grouped by what the person must do."""

import asyncio
import time
from typing import Literal, NamedTuple

from aiohttp import web

from outrider.core import replies, states
from outrider.core.wording import one_line
from outrider.frontends.console import timeline_source
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import number_param, view
from outrider.guard import holds
from outrider.guard.record import conversations

routes = web.RouteTableDef()

_PAGE_SIZE = 50
_MAX_ROWS = 1000
_NEEDS_S = 86400  # After this, an ending that nobody has dealt with counts as done.

Row = replies.SidebarSession | timeline_source.ListedChat


class SidebarList(NamedTuple):
    """Sessions and editor chats, the last used first."""

    rows: list[Row]
    more: bool  # Older ones were left out.


class Need(NamedTuple):
    """What a session wants of the person."""

    text: str
    state: Literal["asks", "review", "failed"] = "failed"  # It chooses the row's icon.


@routes.get("/api/sidebar")
@view
async def sidebar(context: ConsoleContext, request: web.Request) -> str:
    limit = min(number_param(request, "limit") or _PAGE_SIZE, _MAX_ROWS)
    text = request.query.get("text", "").strip()
    runtime = request.query.get("runtime", "").strip()
    repo = request.query.get("repo", "").strip()
    sessions, open_holds, repos = await asyncio.gather(
        list_sessions(context, text, limit, runtime or None, repo or None),
        context.with_record_or_empty(holds.waiting),
        context.call_daemon("console.repos"),
    )
    can_show_more = sessions.more and limit < _MAX_ROWS
    return render(
        "sidebar.html",
        groups=_group_by_need(sessions.rows, open_holds),
        next_limit=min(limit * 2, _MAX_ROWS) if can_show_more else None,
        more=sessions.more,
        filtered=bool(text or runtime or repo),
        waiting=len(open_holds),
        repos=repos,
    )


def _group_by_need(rows: list[Row], open_holds: list[replies.Hold]) -> dict[str, list[Row]]:
    """Sort the rows under their headings, and give each its `need`."""
    held_ids: set[str] = set()
    for hold in open_holds:
        if hold.agent_waits:
            held_ids.update(filter(None, (hold.run, hold.conversation)))
    groups: dict[str, list[Row]] = {"Needs you": [], "Working": [], "Done": []}
    for row in rows:
        row["need"] = _need(row, held_ids)
        if row["need"]:
            groups["Needs you"].append(row)
        elif row.status in states.LIVE:
            groups["Working"].append(row)
        else:
            groups["Done"].append(row)
    groups["Needs you"].sort(key=lambda row: row.status not in states.LIVE)
    return groups


async def list_sessions(
    context: ConsoleContext, text: str, limit: int, runtime: str | None = None, repo: str | None = None
) -> SidebarList:
    """List the sessions and editor chats whose titles hold `text`. A live one is listed however old it is."""
    reply = await context.call_daemon("console.sessions", limit=limit, text=text, runtime=runtime, repo=repo)
    ours = replies.Sidebar.of(reply)
    rows: list[Row] = list(ours.sessions)
    if runtime in (None, conversations.RUNTIME):
        rows += await _editor_chats(context, text, limit, repo)
    rows.sort(key=lambda row: row.updated, reverse=True)
    older_live = [row for row in rows[limit:] if row.status in states.LIVE]
    shown = rows[:limit] + older_live
    return SidebarList(shown, more=ours.more or len(shown) < len(rows))


async def _editor_chats(context: ConsoleContext, text: str, limit: int, repo: str | None) -> list[Row]:
    """List the recorded conversations that are not also sessions."""
    read_limit = _MAX_ROWS if text else limit + 1
    chats = await context.with_record_or_empty(
        lambda record: conversations.recent(record, folder=repo, limit=read_limit)
    )
    chats = [chat for chat in chats if text.casefold() in chat.session.casefold()]
    if not chats:
        return []
    delegated = await context.call_daemon("console.delegated", conversations=[chat.id for chat in chats])
    return [timeline_source.listed_chat(chat) for chat in chats if chat.id not in delegated]


def _need(row: Row, held_ids: set[str]) -> Need | None:
    """Return the first need that applies. `held_ids` are the runs and conversations that wait on a hold."""
    is_live = row.status in states.LIVE
    question = row.question if isinstance(row, replies.SidebarSession) else None
    if (question and question.approval) or held_ids & {row.run, row.conversation}:
        return Need("Approve or deny a call", "asks" if is_live else "failed")
    if question:
        return Need(one_line(question.text, 100), "asks")
    if is_live or isinstance(row, timeline_source.ListedChat):
        return None
    if time.time() - row.updated > _NEEDS_S:
        return None
    if failure := _failure(row):
        return Need(failure)
    if row.unapplied and not row.pr_url:
        return Need("Review and apply", "review")
    return None


def _failure(row: replies.SidebarSession) -> str | None:
    if row.status in (states.FAILED, states.TIMEOUT):
        return one_line(row.error or row.status, 100)
    if any(check.refused for check in row.checks):
        return "The guard refused a check"
    if any(check.needs_setup for check in row.checks):
        return "A check needs set-up"
    if any(check.passed is False for check in row.checks):
        return "A check failed"
    if row.status == states.COMPLETED and not all(check.passed for check in row.checks):
        return "A check was not run"
    return None
