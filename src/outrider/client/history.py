"""The Python API for history, in the manner of operations.py."""

from __future__ import annotations

import time

from outrider.client import messages
from outrider.client.results import AttrDict, Result
from outrider.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from outrider.client.messages import StrPath
    from outrider.client.operations import ClientBase, Handle
    from outrider.client.pool import Steps


def search(
    client: ClientBase,
    text: str,
    *,
    session: str | None = None,
    repo: StrPath | None = None,
    kind: str | None = None,
    offset: int = 0,
    limit: int = 20,
) -> Steps[list[AttrDict]]:
    """The prompts, replies, commands and paths that hold every word of `text`, newest first."""
    params = {"text": _text(text), "session": session, "repo": repo, "kind": kind}
    params["cwd"] = messages.working_folder() if repo else "/"
    return list((yield "history.search", {**params, "offset": offset, "limit": limit}))


def rename(session: Handle, title: str) -> Steps[Result]:
    (found,) = yield "history.identify", {"sessions": [session.id]}
    session.known = Result((yield "history.rename", {"id": found.id, "title": _text(title)}))
    session.id = found.id
    return session.known


def rm(client: ClientBase | Handle, *sessions: str, force: bool = False) -> Steps[list[AttrDict]]:
    """Remove the sessions for good. If one is unknown, live, or without `force` has unapplied work, none is removed."""
    found = yield "history.identify", {"sessions": sessions}
    outcome = yield (
        "history.remove",
        {"ids": [each.id for each in found], "force": force, "cwd": messages.working_folder_if_any()},
    )
    return [AttrDict(each, **outcome) for each in found]


def rm_this(session: Handle, *, force: bool = False) -> Steps[None]:
    """Remove the session for good, unless it has a live run."""
    yield from rm(session, session.id, force=force)


def gc(
    client: ClientBase, *, before: float | None = None, dry_run: bool = True, force: bool = False
) -> Steps[AttrDict]:
    """What no session needs, and the ended sessions last used `before` a Unix time. Frees it unless `dry_run`."""
    return AttrDict((yield "history.gc", {"before": before, "dry_run": dry_run, "force": force}))


def usage(
    client: ClientBase, *, by: str | Sequence[str] = ("day", "repo", "model"), since: float | None = None
) -> Steps[AttrDict]:
    """Tokens and cost, as `groups` and a `total`. Days are those of this process's time zone."""
    names = [name.strip().lower() for name in (by.split(",") if isinstance(by, str) else by)]
    first, last = yield "history.span", {}
    days = list(_days(first or time.time(), max(last or 0, time.time())))
    return AttrDict((yield "history.usage", {"by": names, "since": since, "days": days}))


def _days(first: float, last: float) -> Iterator[tuple[float, str]]:
    start = first
    while True:
        local = time.localtime(start)
        yield start, time.strftime("%Y-%m-%d", local)
        midnight = time.mktime((local.tm_year, local.tm_mon, local.tm_mday + 1, 0, 0, 0, 0, 0, -1))
        # Where clocks change at midnight, that time can be taken for the hour before it.
        if (start := max(midnight, start + 60)) > last:
            return


def _text(text: str) -> str:
    if isinstance(text, str) and any("\ud800" <= char <= "\udfff" for char in text[:10_000]):
        raise UsageError("That is not UTF-8 text.", "Check the terminal's encoding.")
    return text


class Export:
    """A session's events, as far as they went when the export began, a page at a time."""

    def __init__(self, session: Handle, format: str) -> None:
        if format not in ("jsonl", "markdown"):
            raise UsageError(f"There is no format {format!r}.", "Choose from: jsonl, markdown.")
        self.done = False
        self._id = session.id
        self._next = 0
        self._end: int | None = None
        self._markdown = None
        if format == "markdown":
            from outrider.client.markdown import Markdown

            self._markdown = Markdown()

    def step(self) -> Steps[str]:
        markdown, text = self._markdown, ""
        if self._end is None:
            (found,) = yield "history.identify", {"sessions": [self._id]}
            result = yield "reading.status", {"session": found.id}
            self._id, self._end = found.id, int(result.events)
            text = markdown.heading(result) if markdown else ""
        if (left := self._end - self._next) > 0:
            place = {"offset": self._next, "limit": min(left, 2000)}
            if markdown:
                page = yield "reading.events", {"session": self._id, "whole": True, **place}
                text += "".join(markdown.event(event) for event in page.events if event.seq < self._end)
            else:
                page = yield "history.lines", {"id": self._id, **place}
                text += page.text
            self._next = page.next
        self.done = self._next >= self._end
        return text + "\n" * bool(markdown and self.done)
