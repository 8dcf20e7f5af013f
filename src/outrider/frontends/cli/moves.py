"""`outrider undo` and `outrider apply`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from outrider.core.errors import NeedsConfirmation
from outrider.core.gists import changed
from outrider.core.wording import command as spelled
from outrider.core.wording import count
from outrider.frontends.cli import output
from outrider.frontends.cli.arguments import add_session, command, confirmed, session_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.records import Record


def add_undo(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument(
        "--all", action="store_true", help="also take back changes that no edit event explains"
    )
    _add_keep_mine(parser)
    command(parser, _undo, 'undo "Add subtract"')


def _undo(args: Namespace) -> int:
    session = session_of(args)
    try:
        move = session.undo(all=args.all, keep_mine=args.keep_mine)
    except NeedsConfirmation as doubt:
        if not confirmed(f"{doubt.cause}Take them back too?"):
            raise
        move = session.undo(all=True, keep_mine=args.keep_mine)
    _show(
        move,
        args,
        "Nothing to undo: the run's change is empty, or already gone. A run's id names an earlier one.",
    )
    if move.files and move.action == "undone":
        output.tell(f"To bring it back, run the same again: {spelled('undo', args.session)}")
    return output.OK


def add_apply(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--commit", action="store_true", help="commit the change, and nothing else")
    parser.add_argument(
        "-m", "--message", metavar="TEXT", help="commit with this message (default: the title)"
    )
    parser.add_argument(
        "--all", action="store_true", help="also what was applied before, if you have lost it"
    )
    _add_keep_mine(parser)
    command(parser, _apply, 'apply "Add subtract" --commit')


def _apply(args: Namespace) -> int:
    _show(
        session_of(args).apply(commit=args.message or args.commit, all=args.all, keep_mine=args.keep_mine),
        args,
        "Nothing new to apply. --all brings in again what was applied before.",
    )
    return output.OK


def _add_keep_mine(parser: ArgumentParser) -> None:
    parser.add_argument("--keep-mine", action="store_true", help="keep your side of each conflict, and go on")


def _show(move: Record, args: Namespace, otherwise: str) -> None:
    for note in move.notes:
        output.tell(f"Note: {note}")
    if args.json:
        output.emit(move)
    elif not move.files:
        output.say(otherwise)
    else:
        committed = f", committed as {move.commit[:12]}" if move.commit else ""
        head = f"{move.action.capitalize()} in {move.repo}: {count(len(move.files), 'file')}{committed}"
        output.say("\n  ".join((head, *map(changed, move.files))))
