"""`outrider undo`, `apply` and `unapply`: take a change back, or bring it into the user's tree."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from outrider.core.errors import NeedsConfirmation
from outrider.core.summaries import summarise_file
from outrider.core.wording import command, count
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import add_session, confirmed, session_of
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.replies import ChangeOperation


def add_undo(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--all-runs", action="store_true", help="take back the whole session, not one run")
    unexplained = parser.add_mutually_exclusive_group()
    unexplained.add_argument(
        "--all", action="store_true", help="also take back changes that no edit event explains"
    )
    unexplained.add_argument(
        "--edits-only", action="store_true", help="leave those changes, and take back the rest"
    )
    _add_keep_mine(parser)
    parser.add_argument(
        "--replace-mine", action="store_true", help="restore each file that has a conflict, whole"
    )
    set_handler(parser, _undo, 'undo "Add subtract"', 'undo "Add subtract" --all-runs')


def _undo(args: Namespace) -> int:
    session = session_of(args)
    choices = {
        "all_runs": args.all_runs,
        "edits_only": args.edits_only,
        "keep_mine": args.keep_mine,
        "replace_mine": args.replace_mine,
    }
    try:
        change = session.undo(all=args.all, **choices)
    except NeedsConfirmation as refusal:
        if not confirmed(f"{refusal.cause}Take them back too?"):
            raise
        change = session.undo(all=True, **choices)
    if change.action == "redone":
        if_empty = "Nothing to bring back: the change is there already."
    elif args.all_runs:
        if_empty = "Nothing to undo: the session's change is empty, or already gone."
    else:
        if_empty = (
            "Nothing to undo: the run's change is empty, or already gone. A run's id names an earlier one."
        )
    _print_change(change, args, if_empty)
    if change.files and change.action == "undone":
        again = ["undo", args.session, "--all-runs"] if args.all_runs else ["undo", args.session]
        output.print_note(f"To bring it back, run the same again: {command(*again)}")
    return exit_codes.OK


def add_apply(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--commit", action="store_true", help="commit the change, and nothing else")
    parser.add_argument(
        "-m", "--message", metavar="TEXT", help="commit with this message (default: the title)"
    )
    parser.add_argument("--force", action="store_true", help="commit though its checks did not pass")
    parser.add_argument(
        "--all", action="store_true", help="also what was applied before, if you have lost it"
    )
    parser.add_argument("--ignored", action="store_true", help="also the files that git ignores")
    _add_keep_mine(parser)
    set_handler(parser, _apply, 'apply "Add subtract" --commit')


def _apply(args: Namespace) -> int:
    change = session_of(args).apply(
        commit=args.message or args.commit,
        force=args.force,
        all=args.all,
        ignored=args.ignored,
        keep_mine=args.keep_mine,
    )
    if change.commit:
        if_empty = f"Nothing new to apply. What was applied is committed as {change.commit[:12]}."
    else:
        if_empty = "Nothing new to apply. --all brings in again what was applied before."
    _print_change(change, args, if_empty)
    return exit_codes.OK


def add_unapply(parser: ArgumentParser) -> None:
    add_session(parser)
    _add_keep_mine(parser)
    set_handler(parser, _unapply, 'unapply "Add subtract"')


def _unapply(args: Namespace) -> int:
    change = session_of(args).unapply(keep_mine=args.keep_mine)
    _print_change(
        change, args, "Nothing to unapply: your tree holds nothing that an apply of this session brought."
    )
    if change.files:
        output.print_note(f"To bring it in again: {command('apply', args.session)}")
    return exit_codes.OK


def _add_keep_mine(parser: ArgumentParser) -> None:
    parser.add_argument("--keep-mine", action="store_true", help="keep your side of each conflict, and go on")


def _print_change(change: ChangeOperation, args: Namespace, if_empty: str) -> None:
    for note in change.notes:
        output.print_note(f"Note: {note}")
    if args.json:
        output.print_json(change)
    elif not change.files:
        output.print_line(if_empty)
    else:
        committed = f", committed as {change.commit[:12]}" if change.commit else ""
        heading = (
            f"{change.action.capitalize()} in {change.repo}: {count(len(change.files), 'file')}{committed}"
        )
        output.print_line("\n  ".join((heading, *map(summarise_file, change.files))))
