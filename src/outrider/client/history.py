"""The Python API's operations on history: search, rename, remove, add up and export sessions."""

from __future__ import annotations

import time

from outrider.client import messages, operations
from outrider.core import replies
from outrider.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from outrider.client.keywords import StrPath
    from outrider.client.operations import ClientBase, Handle
    from outrider.client.pool import Steps

_CHECKED_CHARS = 10_000  # Only the start is checked, so that a huge argument is refused quickly.


def search(
    client: ClientBase,
    text: str,
    *,
    session: str | None = None,
    repo: StrPath | None = None,
    kind: str | None = None,
    offset: int = 0,
    limit: int = 20,
) -> Steps[list[replies.SearchHit]]:
    """Find the prompts, replies, commands and paths that hold every word of `text`, newest first."""
    _require_utf8(text)
    params = {"text": text, "session": session, "kind": kind, "offset": offset, "limit": limit}
    return replies.SearchHit.list_of((yield "history.search", params | messages.repo_filter(repo)))


def rename(session: Handle, title: str) -> Steps[replies.Result]:
    """Give the session another title."""
    (name,) = yield from _identify([session.id])
    _require_utf8(title)
    session.known = replies.Result.of((yield "history.rename", {"id": name.id, "title": title}))
    session.id = name.id
    return session.known


def rm(
    client: ClientBase | Handle, *sessions: str, force: bool = False
) -> Steps[list[replies.RemovedSession]]:
    """Remove the sessions for good. If one is unknown, live, or without `force` has unapplied work, none is removed."""
    names = yield from _identify(sessions)
    params = {"ids": [name.id for name in names], "force": force, "cwd": messages.working_folder_if_any()}
    removal = yield "history.remove", params
    return [replies.RemovedSession.of(name | removal) for name in names]


def rm_this(session: Handle, *, force: bool = False) -> Steps[None]:
    """Remove the session for good, unless it has a live run."""
    yield from rm(session, session.id, force=force)


def gc(
    client: ClientBase, *, before: float | None = None, dry_run: bool = True, force: bool = False
) -> Steps[replies.GcReport]:
    """Find what no session needs, and the ended sessions last used `before` a Unix time. Free it unless `dry_run`."""
    return replies.GcReport.of((yield "history.gc", {"before": before, "dry_run": dry_run, "force": force}))


def usage(
    client: ClientBase, *, by: str | Sequence[str] = ("day", "repo", "model"), since: float | None = None
) -> Steps[replies.UsageReport]:
    """Add up tokens and cost, as `groups` and a `total`. Days are those of this process's time zone."""
    if isinstance(by, str):
        by = by.split(",")
    groupings = [name.strip().lower() for name in by]
    first_run_at, last_run_at = yield "history.span", {}
    now = time.time()
    days = list(_local_days(first_run_at or now, max(last_run_at or 0, now)))
    return replies.UsageReport.of((yield "history.usage", {"by": groupings, "since": since, "days": days}))


def _local_days(first: float, last: float) -> Iterator[tuple[float, str]]:
    """Yield the start and the date of each day from one Unix time to another."""
    start = first
    while start <= last:
        local = time.localtime(start)
        yield start, time.strftime("%Y-%m-%d", local)
        next_midnight = time.mktime((local.tm_year, local.tm_mon, local.tm_mday + 1, 0, 0, 0, 0, 0, -1))
        # Where clocks change at midnight, that time can be taken for the hour before it. So always advance.
        start = max(next_midnight, start + 60)


def _identify(sessions: Sequence[str]) -> Steps[list[replies.SessionName]]:
    return replies.SessionName.list_of((yield "history.identify", {"sessions": sessions}))


def _require_utf8(text: object) -> None:
    """Refuse text with surrogates, which is how Python reads an argument that is not UTF-8."""
    if isinstance(text, str) and any("\ud800" <= char <= "\udfff" for char in text[:_CHECKED_CHARS]):
        raise UsageError("That is not UTF-8 text.", "Check the terminal's encoding.")


class Export:
    """Writes out a session's events, as far as they went when the export began, a page at a time."""

    def __init__(self, session: Handle, format: str) -> None:
        if format not in ("jsonl", "markdown"):
            raise UsageError(f"There is no format {format!r}.", "Choose from: jsonl, markdown.")
        self.done = False
        self._session = session
        self._has_begun = False
        self._next_seq = 0
        self._end_seq = 0
        self._markdown = None
        if format == "markdown":
            from outrider.client.markdown import Markdown

            self._markdown = Markdown()

    def next_piece(self) -> Steps[str]:
        text = ""
        if not self._has_begun:
            text += yield from self._begin()
        if self._next_seq < self._end_seq:
            text += yield from self._next_page()
        self.done = self._next_seq >= self._end_seq
        if self._markdown and self.done:
            text += "\n"
        return text

    def _begin(self) -> Steps[str]:
        """Learn the session's id and its number of events, and return the heading."""
        (name,) = yield from _identify([self._session.id])
        self._session = operations.Handle(self._session.pool, name.id)
        result = yield from operations.status(self._session)
        self._end_seq = result.events
        self._has_begun = True
        return self._markdown.heading(result) if self._markdown else ""

    def _next_page(self) -> Steps[str]:
        limit = min(self._end_seq - self._next_seq, operations.EVENTS_A_PAGE)
        if self._markdown is None:
            params = {"id": self._session.id, "offset": self._next_seq, "limit": limit}
            lines = replies.EventLines.of((yield "history.lines", params))
            self._next_seq = lines.next
            return lines.text
        page = yield from operations.page(self._session, self._next_seq, limit, whole=True)
        self._next_seq = page.next
        return "".join(self._markdown.event(event) for event in page.events if event.seq < self._end_seq)
