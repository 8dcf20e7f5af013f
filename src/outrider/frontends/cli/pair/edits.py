"""`outrider pair changes`, `draft`, `send-diff` and `restore`."""

from __future__ import annotations

import argparse
import contextlib
import os

from outrider.core.errors import UsageError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.output import inert
from outrider.frontends.cli.pair.arguments import add_channel, add_role, amount, open_channel
from outrider.frontends.cli.pair.output import print_bytes, print_comment
from outrider.frontends.cli.parser import Parser, set_handler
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
    from outrider.pair import declines
    from outrider.pair.baselines import Repository, WorkTreeView
    from outrider.pair.diff_checks import news

    channel, role = open_channel(args.channel), args.role
    repository = Repository(channel.project)
    with channel.locked(f"{role}.changes"):
        look = WorkTreeView(repository, channel, role)
        patch, notes = look.compare()
        told = channel.load(f"{role}.told")
        fates, now_told = news(channel, role, told, declines.known(channel, role))
        for line in (*fates, *notes):
            print_comment(line)
        if not patch:
            print_comment("no changes")
        print_bytes(inert(patch.decode(errors="backslashreplace")).encode() if os.isatty(1) else patch)
        if not args.keep or not look.had_baseline:
            look.store(role)
        if not args.keep:
            declines.record_told(channel, role, now_told)
    return exit_codes.OK


def add_draft(parser: Parser) -> None:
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
    with _drafts(args, even_closed=args.discard) as drafts:
        copies = []
        if args.discard:
            drafts.discard(args.files)
            return exit_codes.OK
        if args.delete:
            drafts.delete(args.files)
        elif args.rename:
            copies = [drafts.rename(*args.files)]
        else:
            copies = drafts.rebase(args.files) if args.rebase else drafts.begin(args.files, new=args.new)
    return _show_copies(args.channel, copies)


def add_restore(parser: Parser) -> None:
    parser.intermixed = True
    add_channel(parser)
    parser.add_argument(
        "seq", nargs="?", type=amount, metavar="SEQ", help="default: the latest without an ack"
    )
    add_role(parser, required=False, default=ROLES[0])
    set_handler(parser, _restore, "pair restore .cursor-pair/1 3", json=False)


def _restore(args: argparse.Namespace) -> int:
    with _drafts(args, even_closed=True) as drafts:
        copies = drafts.restore(args.seq)
    return _show_copies(args.channel, copies)


def add_send_diff(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    add_role(parser, required=False, default=ROLES[0])
    parser.add_argument("--verbatim", action="store_true", help="send changes of line endings and BOM too")
    parser.add_argument("--echo", action="store_true", help="print the whole patch, not a line for each file")
    set_handler(parser, _send_diff, "pair send-diff .cursor-pair/1", json=False)


def _send_diff(args: argparse.Namespace) -> int:
    from outrider.frontends.cli.pair.messages import show_sent

    with _drafts(args) as drafts:
        message = drafts.send(verbatim=args.verbatim)
    show_sent(Channel(args.channel), args.role, message, whole=args.echo)
    return exit_codes.OK


@contextlib.contextmanager
def _drafts(args: argparse.Namespace, *, even_closed: bool = False) -> Iterator[Drafts]:
    from outrider.pair.drafts import Drafts

    channel = open_channel(args.channel)
    with channel.locked("drafts"):
        if not even_closed:
            channel.require_open()
        drafts = Drafts(channel, args.role)
        yield drafts
    for line in drafts.notes:
        output.print_note(line)


def _show_copies(channel: str, paths: list[str]) -> int:
    from outrider.core.wording import command

    for path in paths:
        output.print_line(os.path.normpath(f"{channel}/draft/{path}"))
    if not Channel(channel).closed:
        lead = "Edit the copies, then" if paths else "To send it,"
        output.print_note(f"{lead} run: {command('pair', 'send-diff', channel)}")
    return exit_codes.OK
