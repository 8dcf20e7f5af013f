"""The list of sessions, grouped by what the person must do."""

import asyncio
import time

from aiohttp import web

from outrider.core import replies, states
from outrider.core.wording import one_line
from outrider.frontends.console import timeline_source
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import number, view
from outrider.guard import holds
from outrider.guard.record import conversations

routes = web.RouteTableDef()

_PAGE, _MOST = 50, 1000
_NEEDS_S = 86400  # After this, an ending that nobody has dealt with counts as done.

Row = replies.SidebarSession | timeline_source.ListedChat


@routes.get("/api/sidebar")
@view
async def sidebar(desk: ConsoleContext, request: web.Request) -> str:
    limit = min(number(request, "limit") or _PAGE, _MOST)
    text, runtime, repo = (request.query.get(name, "").strip() for name in ("text", "runtime", "repo"))
    (found, more), waiting, repos = await asyncio.gather(
        sessions(desk, text, limit, runtime or None, repo or None),
        desk.asides(holds.waiting),
        desk.ask("console.repos"),
    )
    held = {hold[name] for hold in waiting if hold.agent_waits for name in ("run", "conversation")} - {""}
    groups: dict[str, list[Row]] = {"Needs you": [], "Working": [], "Done": []}
    for row in found:
        row["need"] = _need(row, held)
        group = "Needs you" if row["need"] else "Working" if row.status in states.LIVE else "Done"
        groups[group].append(row)
    groups["Needs you"].sort(key=lambda row: row.status not in states.LIVE)
    return render(
        "sidebar.html",
        groups=groups,
        next_limit=min(limit * 2, _MOST) if more and limit < _MOST else None,
        more=more,
        filtered=bool(text or runtime or repo),
        waiting=len(waiting),
        repos=repos,
    )


async def sessions(
    desk: ConsoleContext, text: str, limit: int, runtime: str | None = None, repo: str | None = None
) -> tuple[list[Row], bool]:
    """Ours and the editor's, the last used first, and whether there are more."""
    ours = replies.Sidebar.of(
        await desk.ask("console.sessions", limit=limit, text=text, runtime=runtime, repo=repo)
    )
    found: list[Row] = list(ours.sessions)
    if runtime in (None, conversations.RUNTIME):
        most = _MOST if text else limit + 1
        recorded = await desk.asides(lambda record: conversations.recent(record, folder=repo, limit=most))
        recorded = [row for row in recorded if text.casefold() in row.session.casefold()]
        if recorded:
            known = await desk.ask("console.delegated", conversations=[row.id for row in recorded])
            found += (timeline_source.listed(row) for row in recorded if row.id not in known)
    found.sort(key=lambda row: -row.updated)
    kept = [row for place, row in enumerate(found) if place < limit or row.status in states.LIVE]
    return kept, ours.more or len(kept) < len(found)


def _need(row: Row, held: set[str]) -> str | None:
    question = row.question if isinstance(row, replies.SidebarSession) else None
    if (question and question.approval) or held & {row.run, row.conversation}:
        return "Approve or deny a call"
    if question:
        return one_line(question.text, 100)
    if row.status in states.LIVE or isinstance(row, timeline_source.ListedChat):
        return None
    if time.time() - row.updated > _NEEDS_S:
        return None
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
    return "Review and apply" if row.unapplied and not row.pr_url else None
