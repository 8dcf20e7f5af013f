"""`outrider events`: print a session's events, as stored with `--json`, or else joined into whole passages."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from outrider.core import states
from outrider.core.summaries import summarise_event
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import add_session, positive, session_of
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.core.replies import Event

_LIMIT = 50
_PAGE_EVENTS = 2000  # When there is no limit.
_INDENT = "\n" + " " * 19  # Past the columns for the seq and the kind.


def add_events(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument(
        "--offset",
        type=int,
        metavar="N",
        help="start at this seq; if negative, end that far from the end (-1)",
    )
    parser.add_argument("--limit", type=positive, metavar="N", help=f"show this many ({_LIMIT})")
    parser.add_argument("--kind", metavar="K", help=", ".join(states.KINDS))
    parser.add_argument("--all", action="store_true", help="show every one")
    parser.add_argument("--follow", action="store_true", help="go on for as long as a run is live")
    set_handler(
        parser, _events, 'events "Add subtract" --kind file_diff', 'events "Add subtract" --follow --json'
    )


def _events(args: Namespace) -> int:
    is_endless = args.all or args.follow
    offset = args.offset
    if offset is None:
        offset = 0 if is_endless else -1
    printer = _Printer()
    show = output.print_json if args.json else printer.show
    show_events = _show_last if offset < 0 and not is_endless else _show_onwards
    hint = show_events(args, offset, show)
    printer.end_line()
    if hint and not args.json:
        output.print_note(hint)
    return exit_codes.OK


def _show_last(args: Namespace, offset: int, show: Callable[[Event], None]) -> str | None:
    """Show the events that end at `offset`, and return a hint if there are earlier ones."""
    session = session_of(args)
    wanted = args.limit or _LIMIT
    events: list[Event] = []
    page_end: int | None = offset
    # A page is also bounded in bytes, so go back until there are enough.
    while page_end and len(events) < wanted:
        page = session.page(page_end, wanted - len(events), kind=args.kind, whole=not args.json)
        events = page.events + events
        page_end = page.previous
    for event in events:
        show(event)
    return f"Earlier events: add --offset {page_end}, or --all." if page_end else None


def _show_onwards(args: Namespace, offset: int, show: Callable[[Event], None]) -> str | None:
    """Show the events from `offset` on, and return a hint if the limit left some out."""
    remaining = _most_to_show(args, offset)
    page_size = args.limit or remaining or _PAGE_EVENTS
    pages = session_of(args).pages(
        offset, follow=args.follow, kind=args.kind, whole=not args.json, limit=page_size
    )
    for page in pages:
        for event in page.events[:remaining]:
            show(event)
        sys.stdout.flush()
        if remaining is None:
            continue
        if remaining > len(page.events):
            remaining -= len(page.events)
            continue
        left_out = page.events[remaining:]
        following = left_out[0].seq if left_out else page.next
        return f"Later events: add --offset {following}, or --all." if following < page.total else None
    return None


def _most_to_show(args: Namespace, offset: int) -> int | None:
    if args.all:
        return None
    if args.follow:
        # With a negative offset, the limit only says how far back to begin.
        return None if offset < 0 else args.limit
    return args.limit or _LIMIT


class _Printer:
    """Prints events for a person. It leaves each line open, since the next page may continue its text."""

    def __init__(self) -> None:
        self._last: Event | None = None  # The event whose line is open.

    def show(self, event: Event) -> None:
        text = output.inert(_text_of(event)).replace("\n", _INDENT)
        if not self._continues(event):
            self.end_line()
            text = f"{event.seq:>6} {event.kind:<11} {text}"
        self._last = event
        sys.stdout.write(text)

    def end_line(self) -> None:
        if self._last:
            sys.stdout.write("\n")
        self._last = None

    def _continues(self, event: Event) -> bool:
        if self._last is None or event.kind not in states.STREAMED_KINDS:
            return False
        return event.kind == self._last.kind and event.run == self._last.run


def _text_of(event: Event) -> str:
    if event.kind in ("prompt", "content", "reasoning"):
        return event.text
    summary = summarise_event(event.kind, event)
    return f"{summary}\n{event['diff'].rstrip()}" if event.get("diff") else summary
