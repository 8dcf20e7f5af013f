"""Commands that rename and remove what is stored."""

from __future__ import annotations

import os
import time
from argparse import ArgumentParser, Namespace

from outrider.client.blocking import Client
from outrider.core.errors import UsageError
from outrider.core.wording import count
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import add_session, age, confirmed, session_of
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.replies import GcReport

_SESSIONS_SHOWN = 30


def add_rename(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("title", metavar="TITLE", help="its new title")
    set_handler(parser, _rename, 'rename "Add subtract" "Subtraction"')


def _rename(args: Namespace) -> int:
    result = session_of(args).rename(args.title)
    if args.json:
        output.print_json(result)
    else:
        output.print_line(f"Renamed to {result.session!r}.")
    return exit_codes.OK


def add_rm(parser: ArgumentParser) -> None:
    parser.add_argument("sessions", metavar="SESSION", nargs="+", help="a title or its start, or an id")
    parser.add_argument("--force", action="store_true", help="also throw away worktrees with unapplied work")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask when given only a title's start")
    set_handler(parser, _rm, 'rm "Add subtract" "Fix retries"')


def _rm(args: Namespace) -> int:
    client = Client()
    if not (args.yes or args.json) and os.isatty(0) and os.isatty(2):
        for name in args.sessions:
            title = client.session(name).title
            is_start = title.casefold() != name.casefold() and title.casefold().startswith(name.casefold())
            if is_start and not confirmed(f"Remove {title!r}? This cannot be undone."):
                raise UsageError("Nothing was removed.", "Give the whole title, or add --yes.")
    removed = client.rm(*args.sessions, force=args.force)
    if args.json:
        output.print_json(removed)
    else:
        output.print_line("\n".join(f"Removed {each.session!r}." for each in removed))
    for note in removed[0].get("notes", ()):
        output.print_note(note)
    if not removed[0].erased:
        output.print_note(
            "Scraps may stay in the store's file until the daemon rewrites it, once no run is live."
        )
    return exit_codes.OK


def add_gc(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        type=age,
        metavar="AGE",
        help="also ended sessions not used for this long, such as 90d",
    )
    consent = parser.add_mutually_exclusive_group()
    consent.add_argument("-y", "--yes", action="store_true", help="free it without asking")
    consent.add_argument("--dry-run", action="store_true", help="only show")
    parser.add_argument("--force", action="store_true", help="also throw away worktrees with unapplied work")
    set_handler(
        parser, _gc, "gc", "gc --older-than 90d --yes", "pipeline rm --older-than 90d    # for traces"
    )


def _gc(args: Namespace) -> int:
    # Fixed now, so that no session grows old enough while the question waits.
    client, before = Client(), None if args.older_than is None else time.time() - args.older_than
    if args.json:
        output.print_json(client.gc(force=args.force, before=before, dry_run=not args.yes))
        return exit_codes.OK
    found = client.gc(force=args.force, before=before)
    anything = _show(found)
    if args.yes or (anything and not args.dry_run and confirmed("Free it? This cannot be undone.")):
        freed = client.gc(force=args.force, before=before, dry_run=False)
        for note in freed.get("notes", ()):
            output.print_line(note)
        if anything:
            output.print_line(f"Freed {_size(freed.bytes)}.")
    elif anything:
        output.print_note("Nothing was freed." + " Add --yes to free it." * (not args.dry_run))
    return exit_codes.OK


def _show(found: GcReport) -> bool:
    rows = [(f"session {each.session!r}", each.bytes) for each in found.sessions[:_SESSIONS_SHOWN]]
    if rest := found.sessions[_SESSIONS_SHOWN:]:
        rows.append((f"{count(len(rest), 'more session')} (--json lists them)", sum(e.bytes for e in rest)))
    heaps = (found.folders, "orphan folder"), (found.snapshots, "unused snapshot"), (found.pages, "free page")
    rows += [(count(heap.count, noun), heap.bytes) for heap, noun in heaps if heap.count]
    if found.snapshots.bytes and not found.snapshots.count:
        rows.append(("copies of files that no snapshot needs", found.snapshots.bytes))
    output.print_line(f"This frees about {_size(found.bytes)}:" if rows else "There is nothing to free.")
    for what, size in rows:
        output.print_line(f"{_size(size):>10}  {what}")
    for title in found.kept:
        output.print_line(f"Kept for its unapplied work, without --force: {title!r}")
    for path in found.kept_worktrees:
        output.print_line(f"Kept for its work, without --force, though it has no session: {path}")
    return bool(rows)


def _size(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"
