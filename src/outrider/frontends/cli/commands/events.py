"""`outrider events`: stored events as they are, or for a person, as whole passages."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from outrider.core import states
from outrider.core.summaries import gist
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import add_session, positive, session_of
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.replies import Event

_LIMIT = 50
_INDENT = "\n" + " " * 19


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
    endless = args.all or args.follow
    offset = (0 if endless else -1) if args.offset is None else args.offset
    session, printer = session_of(args), _Printer()
    show = output.print_json if args.json else printer.show
    left = None if args.all or (args.follow and (offset < 0 or not args.limit)) else args.limit or _LIMIT
    choices = {"kind": args.kind, "whole": not args.json, "limit": args.limit or left or 2000}
    if offset < 0 and not endless:
        # A page is also bounded in bytes, so go back until there are enough.
        pages = [session.page(offset, left or _LIMIT, kind=args.kind, whole=not args.json)]
        while (left := (left or 0) - len(pages[0].events)) > 0 and pages[0].previous:
            pages.insert(0, session.page(pages[0].previous, left, kind=args.kind, whole=not args.json))
        for event in (event for page in pages for event in page.events):
            show(event)
        more = pages[0].previous and f"Earlier events: add --offset {pages[0].previous}, or --all."
    else:
        more = None
        for page in session.pages(offset, follow=args.follow, **choices):
            for event in page.events[:left]:
                show(event)
            sys.stdout.flush()
            if left is not None and (left := left - len(page.events)) <= 0:
                following = page.events[left].seq if left else page.next
                more = (
                    f"Later events: add --offset {following}, or --all." if following < page.total else None
                )
                break
    printer.close()
    if more and not args.json:
        output.print_note(more)
    return exit_codes.OK


class _Printer:
    """Leaves a passage's line open, since the next page may go on with it."""

    def __init__(self) -> None:
        self._open: tuple[str, str] | None = None

    def show(self, event: Event) -> None:
        if event.kind in ("prompt", "content", "reasoning"):
            text = event.text
        else:
            text = gist(event.kind, event) + (f"\n{event['diff'].rstrip()}" if event.get("diff") else "")
        text = output.inert(text).replace("\n", _INDENT)
        if self._open != (event.kind, event.run) or event.kind not in states.STREAMED_KINDS:
            self.close()
            text = f"{event.seq:>6} {event.kind:<11} {text}"
        self._open = event.kind, event.run
        sys.stdout.write(text)

    def close(self) -> None:
        if self._open:
            sys.stdout.write("\n")
        self._open = None
