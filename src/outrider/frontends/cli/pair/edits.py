"""`outrider pair changes`, `draft`, `send-diff` and `restore`: see and propose changes to files."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys

from outrider.core.errors import UsageError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.output import inert
from outrider.frontends.cli.pair.arguments import add_channel, add_role, amount, open_channel
from outrider.frontends.cli.pair.output import print_bytes, print_comment
from outrider.frontends.cli.parser import CommandParser, set_handler
from outrider.pair.channel import ROLES, Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.pair.drafts import Drafts


def add_changes(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    add_role(parser)
    parser.add_argument("--keep", action="store_true", help="show the same changes again next time")
    set_handler(parser, _changes, "pair changes .cursor-pair/1 --as external", json=False)


def _changes(args: argparse.Namespace) -> int:
    from outrider.pair.baselines import WorkTree, WorkTreeView
    from outrider.pair.outcome_reports import report_changes, save_reported

    channel = open_channel(args.channel)
    role = args.role
    repository = WorkTree(channel.project)
    with channel.locked(f"{role}.changes"):
        work_tree = WorkTreeView(repository, channel, role)
        patch, notes = work_tree.compare()
        outcomes, reported_now = report_changes(channel, role)
        for line in (*outcomes, *notes):
            print_comment(line)
        if not patch:
            print_comment("no changes")
        if sys.stdout.isatty():
            patch = inert(patch.decode(errors="backslashreplace")).encode()
        print_bytes(patch)
        if not args.keep or not work_tree.had_baseline:
            work_tree.store(role)
        if not args.keep:
            save_reported(channel, role, reported_now)
    return exit_codes.OK


def add_draft(parser: CommandParser) -> None:
    parser.intermixed = True
    add_channel(parser)
    parser.add_argument("files", nargs="+", metavar="FILE", help="relative to the project")
    how = parser.add_mutually_exclusive_group()
    for name, text in (
        ("new", "make these files, even if their drafts stay empty"),
        ("delete", "delete these files"),
        ("rename", "move the first file to the second path"),
        ("rebase", "take the disk's changes into these drafts; in a conflict the disk wins"),
        ("discard", "drop these drafts"),
    ):
        how.add_argument(f"--{name}", action="store_true", help=text)
    add_role(parser, required=False, default=ROLES[0])
    set_handler(parser, _draft, "pair draft .cursor-pair/1 src/calc.py", json=False)


def _draft(args: argparse.Namespace) -> int:
    if args.rename and len(args.files) != 2:
        raise UsageError("--rename takes two paths.", "Give the old one, then the new.")
    with _locked_drafts(args, even_closed=args.discard) as drafts:
        copies = []
        if args.discard:
            drafts.discard(args.files)
            return exit_codes.OK
        if args.delete:
            drafts.delete(args.files)
        elif args.rename:
            copies = [drafts.rename(*args.files)]
        elif args.rebase:
            copies = drafts.rebase(args.files)
        else:
            copies = drafts.begin(args.files, new=args.new)
    return _print_copies(args.channel, copies)


def add_restore(parser: CommandParser) -> None:
    parser.intermixed = True
    add_channel(parser)
    parser.add_argument(
        "seq", nargs="?", type=amount, metavar="SEQ", help="default: the latest without an ack"
    )
    add_role(parser, required=False, default=ROLES[0])
    set_handler(parser, _restore, "pair restore .cursor-pair/1 3", json=False)


def _restore(args: argparse.Namespace) -> int:
    with _locked_drafts(args, even_closed=True) as drafts:
        copies = drafts.restore(args.seq)
    return _print_copies(args.channel, copies)


def add_send_diff(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    add_role(parser, required=False, default=ROLES[0])
    parser.add_argument("--verbatim", action="store_true", help="send changes of line endings and BOM too")
    parser.add_argument("--echo", action="store_true", help="print the whole patch, not a line for each file")
    set_handler(parser, _send_diff, "pair send-diff .cursor-pair/1", json=False)


def _send_diff(args: argparse.Namespace) -> int:
    from outrider.frontends.cli.pair.messages import print_sent

    with _locked_drafts(args) as drafts:
        message = drafts.send(verbatim=args.verbatim)
    print_sent(Channel(args.channel), args.role, message, whole=args.echo)
    return exit_codes.OK


@contextlib.contextmanager
def _locked_drafts(args: argparse.Namespace, *, even_closed: bool = False) -> Iterator[Drafts]:
    """Hold the channel's lock on its drafts, and afterwards print the notes about them."""
    from outrider.pair.drafts import Drafts

    channel = open_channel(args.channel)
    with channel.locked("drafts"):
        if not even_closed:
            channel.require_open()
        drafts = Drafts(channel, args.role)
        yield drafts
    for line in drafts.notes:
        output.print_note(line)


def _print_copies(channel: str, paths: list[str]) -> int:
    from outrider.core.wording import command

    for path in paths:
        output.print_line(os.path.normpath(f"{channel}/draft/{path}"))
    if not Channel(channel).closed:
        lead = "Edit the copies, then" if paths else "To send it,"
        output.print_note(f"{lead} run: {command('pair', 'send-diff', channel)}")
    return exit_codes.OK
