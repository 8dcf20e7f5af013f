"""`outrider rename`, `rm` and `gc`: rename and remove what is stored."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from outrider.client.blocking import Client
from outrider.core.errors import UsageError
from outrider.core.wording import count
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import add_session, age, confirmed, is_interactive, session_of, time_ago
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
    output.print_result(result, f"Renamed to {result.session!r}.", as_json=args.json)
    return exit_codes.OK


def add_rm(parser: ArgumentParser) -> None:
    parser.add_argument("sessions", metavar="SESSION", nargs="+", help="a title or its start, or an id")
    parser.add_argument("--force", action="store_true", help="also throw away worktrees with unapplied work")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask when given only a title's start")
    set_handler(parser, _rm, 'rm "Add subtract" "Fix retries"')


def _rm(args: Namespace) -> int:
    client = Client()
    if is_interactive() and not (args.yes or args.json):
        for name in args.sessions:
            _confirm_partial_title(name, client.session(name).title)
    removed = client.rm(*args.sessions, force=args.force)
    text = "\n".join(f"Removed {session.session!r}." for session in removed)
    output.print_result(removed, text, as_json=args.json)
    for note in removed[0].get("notes", ()):
        output.print_note(note)
    if not removed[0].erased:
        output.print_note(
            "Scraps may stay in the store's file until the daemon rewrites it, once no run is live."
        )
    return exit_codes.OK


def _confirm_partial_title(name: str, title: str) -> None:
    """Ask before removing a session that was named by only the start of its title."""
    is_partial = title.casefold() != name.casefold() and title.casefold().startswith(name.casefold())
    if is_partial and not confirmed(f"Remove {title!r}? This cannot be undone."):
        raise UsageError("Nothing was removed.", "Give the whole title, or add --yes.")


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
    client = Client()
    before = time_ago(args.older_than)  # Fixed now, so that no session grows old enough while we ask.
    if args.json:
        output.print_json(client.gc(force=args.force, before=before, dry_run=not args.yes))
        return exit_codes.OK
    found = client.gc(force=args.force, before=before)
    rows = _freeable(found)
    _print_findings(found, rows)
    should_ask = bool(rows) and not args.dry_run
    if args.yes or (should_ask and confirmed("Free it? This cannot be undone.")):
        freed = client.gc(force=args.force, before=before, dry_run=False)
        for note in freed.get("notes", ()):
            output.print_line(note)
        if rows:
            output.print_line(f"Freed {_size(freed.bytes)}.")
    elif should_ask:
        output.print_note("Nothing was freed. Add --yes to free it.")
    elif rows:
        output.print_note("Nothing was freed.")
    return exit_codes.OK


def _freeable(found: GcReport) -> list[tuple[str, int]]:
    """List what `gc` would free, each thing with its size in bytes."""
    rows = [(f"session {session.session!r}", session.bytes) for session in found.sessions[:_SESSIONS_SHOWN]]
    if others := found.sessions[_SESSIONS_SHOWN:]:
        size = sum(session.bytes for session in others)
        rows.append((f"{count(len(others), 'more session')} (--json lists them)", size))
    totals = {"orphan folder": found.folders, "unused snapshot": found.snapshots, "free page": found.pages}
    for noun, total in totals.items():
        if total.count:
            rows.append((count(total.count, noun), total.bytes))
    if found.snapshots.bytes and not found.snapshots.count:
        rows.append(("copies of files that no snapshot needs", found.snapshots.bytes))
    return rows


def _print_findings(found: GcReport, rows: list[tuple[str, int]]) -> None:
    output.print_line(f"This frees about {_size(found.bytes)}:" if rows else "There is nothing to free.")
    for what, size in rows:
        output.print_line(f"{_size(size):>10}  {what}")
    for title in found.kept:
        output.print_line(f"Kept for its unapplied work, without --force: {title!r}")
    for path in found.kept_worktrees:
        output.print_line(f"Kept for its work, without --force, though it has no session: {path}")


def _size(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"
