"""The tools that look, without waiting."""

from contextlib import suppress
from typing import Literal

from outrider.client.aio import AsyncSession
from outrider.client.keywords import EventKind
from outrider.core import states
from outrider.core.errors import OutriderError, UsageError
from outrider.core.replies import Event, Notice, Page, Result
from outrider.core.wording import one_line
from outrider.frontends.tools.replies import layouts, sections, text
from outrider.frontends.tools.replies.text import BODY_BYTES, THEIRS, call_of, lines, paragraphs
from outrider.frontends.tools.tool import Caller, Reply

SUMMARY: Literal["summary"] = "summary"  # Not a kind of event, but paged like one.

_MOST_EVENTS = 500
_FIRST_EVENTS = 20
_EVENT_BYTES = 2048
_DIFF_LINE_BYTES = 1500
_LISTED = 50
_DIGEST_ROWS = 5
_DASH = "\N{EN DASH}"


async def status(caller: Caller, session: str, scope: str = "session") -> Reply:
    """`scope` is for the list that an unknown session is answered with."""
    result = await caller.session(session).status()
    return Reply(layouts.status(result), told=None if caller.pushed else result)


async def outcome(caller: Caller, result: Result) -> str:
    """A run's ending with the diffs that fit, or else how it stands."""
    if not result.run or result.status in states.LIVE:
        return layouts.status(result)
    patch = ""
    with suppress(OutriderError):  # The repository may be gone; the result is still owed.
        patch = await caller.session(result.run).diff() if result.files else ""
    return layouts.completion(result, patch)


async def told(caller: Caller, notice: Notice) -> str:
    if "number" not in notice:
        return text.clipped(await outcome(caller, notice.result), text.REPLY_BYTES)
    page = await caller.session(notice.result.id).page(-1, _DIGEST_ROWS, whole=True)
    fresh = [event for event in page.events if event.seq >= notice["first_seq"]] or page.events[-1:]
    return layouts.digest(notice, fresh)


async def events(
    caller: Caller,
    session: str,
    offset: int = -1,
    limit: int = 10,
    kind: EventKind | Literal["summary"] | None = None,
    skip: int = 0,
) -> Reply:
    handle, limit, skip = caller.session(session), min(max(limit, 1), _MOST_EVENTS), max(skip, 0)
    if kind == SUMMARY:
        return Reply(_summary(await handle.status(), skip))
    result = await handle.status()
    page = await _fitting_page(handle, result, offset, 1 if skip else limit, kind)
    room = BODY_BYTES - 600 if len(page.events) == 1 else _EVENT_BYTES
    if not page.events:
        where = f"{f' of kind {kind}' if kind else ''} at offset {offset}"
        return Reply(f"no events{where}; {result.session!r} has {page.total}.\n{sections.next_step(result)}")
    matching = f"{page.matching} matching (kind={kind}) of " if kind else ""
    return Reply(
        lines(
            f"events {page.events[0].seq}{_DASH}{page.events[-1].seq} of {matching}{page.total} ({THEIRS})",
            sections.since_prompt(result),
            *(_entry(result, event, room, skip) for event in page.events),
            _neighbours(result, page, offset, limit, kind),
        )
    )


async def diff(
    caller: Caller, session: str, path: str | None = None, offset: int = 0, all: bool = False
) -> Reply:
    result = await caller.session(session).status()
    if not result.run:
        return Reply(f"no run yet.\n{sections.next_step(result)}")
    change = await caller.session(result.run).changes(all=all)
    files = text.by_file(change.patch.decode(errors="replace"))
    if path:
        wanted = path.removeprefix(f"{result.worktree}/").removeprefix(f"{result.repo}/")
        wanted = wanted.removeprefix("./").rstrip("/")
        files = [file for file in files if wanted == "." or f"{file[0]}/".startswith(f"{wanted}/")]
    if not files:
        where = f" under {one_line(path, 200)!r}" if path else ""
        return Reply(
            lines(f"no files were changed{where}.", sections.notes(change), sections.next_step(result))
        )
    rows = "".join(part for _, part in files).removesuffix("\n").split("\n")
    if not 0 <= offset < len(rows):
        raise UsageError(f"offset must be from 0 to {len(rows) - 1}.", "Leave it out to start at the top.")
    # A fence grows with the backticks inside it, so no one line may take the whole room.
    shown = text.fitting((text.clipped(row, _DIFF_LINE_BYTES) for row in rows[offset:]), BODY_BYTES)
    while text.size(body := text.fenced("\n".join(shown) + "\n")) > BODY_BYTES:
        shown.pop()
    end = offset + len(shown)
    more = f"more: {call_of('diff', result.run, all=all or None, path=path, offset=end)}"
    which = "all its runs" if all else f"{result.status}, since undone" if result.undone else result.status
    return Reply(
        lines(
            f"diff of {result.session!r} ({which}), lines {offset}{_DASH}{end - 1} of {len(rows)}:",
            body,
            sections.notes(change),
            more if end < len(rows) else sections.next_step(result),
        )
    )


async def sessions(caller: Caller, scope: str = "session", offset: int = 0) -> Reply:
    whose = caller.client.pool.caller if scope == "session" else None
    found = await caller.client.list(caller=whose, offset=offset, limit=_LISTED + 1)
    if not found:
        others = f" of yours; everyone's: {call_of('list', scope='all')}" if whose else ""
        return Reply(f"no cursor sessions{others}. To make one: {call_of('create_session')}")
    rows = text.fitting(map(_listed, found[:_LISTED]), BODY_BYTES)
    more = f"more: {call_of('list', scope=scope, offset=offset + len(rows))}"
    header = "session\trepo\truntime\tstatus\telapsed\tfiles\tlast_activity"
    ending = more if len(rows) < len(found) else f"details: {call_of('status', found[0].session)}"
    return Reply(paragraphs(lines(header, *rows), ending))


def _listed(result: Result) -> str:
    cells = (
        result.session,
        one_line(result.repo, 200),
        result.runtime + (f":{result.worker}" if result.worker else ""),
        sections.verdict(result),
        sections.seconds(result.elapsed_s),
        "—" if result.files is None else str(len(result.files)),
        sections.seconds(result.last_activity_s),
    )
    return "\t".join(cells)


def _summary(result: Result, skip: int) -> str:
    rest = (result.summary or "")[skip:]
    shown, taken = text.quoted_head(rest, BODY_BYTES)
    more = f"more: {call_of('events', result.run, kind=SUMMARY, skip=skip + taken)}"
    heading = f"summary from character {skip} ({THEIRS}):" if rest else "no summary there."
    return lines(heading, shown, more if taken < len(rest) else sections.next_step(result))


async def _fitting_page(
    handle: AsyncSession, result: Result, offset: int, limit: int, kind: EventKind | None
) -> Page:
    """As many events as a reply holds. It asks for few at first, since 500 can be megabytes."""
    asked = min(limit, _FIRST_EVENTS)
    while True:
        page = await handle.page(offset, asked, kind=kind, whole=True)
        ordered = page.events if offset >= 0 else page.events[::-1]
        fit = (
            len(text.fitting((_entry(result, event, _EVENT_BYTES, 0) for event in ordered), BODY_BYTES)) or 1
        )
        if fit < len(page.events):
            return await handle.page(offset, fit, kind=kind, whole=True)
        if fit < asked or asked == limit:
            return page
        asked = min(limit, asked * 5)


def _entry(result: Result, event: Event, room: int, skip: int) -> str:
    """An event's row, and below it any text that the row cannot hold."""
    passage = event.kind in ("prompt", *states.STREAMED_KINDS)
    body = event.get("text" if passage else "diff" if event.kind == "file_diff" else "output") or ""
    if event.kind == "tool_result" and len(body) < 140 and "\n" not in body.strip():
        body = ""
    shown, taken = text.quoted_head(body[skip:], room)
    rest = call_of("events", result.session, offset=event.seq, skip=skip + taken)
    return lines(
        f"{event.seq}  {event.kind}" if passage else sections.row(event, 160),
        shown,
        f"more of it: {rest}" * (skip + taken < len(body)),
    )


def _neighbours(result: Result, page: Page, offset: int, limit: int, kind: str | None) -> str:
    label, at = ("earlier", page.previous) if offset < 0 else ("later", page.next)
    if at is None or at >= page.total:
        return sections.next_step(result)
    return f"{label}: {call_of('events', result.session, offset=at, limit=limit, kind=kind)}"
