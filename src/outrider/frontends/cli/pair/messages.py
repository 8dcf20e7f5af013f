"""`outrider pair send` and `listen`: exchange messages with the other side."""

from __future__ import annotations

import argparse
import contextlib
import json
from functools import cache

from outrider.core.errors import OutriderError, PairError, UsageError
from outrider.core.limits import MESSAGE_BYTES, MIB
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.pair.arguments import add_channel, add_role, amount, open_channel
from outrider.frontends.cli.pair.output import print_bytes, print_comment
from outrider.frontends.cli.parser import set_handler
from outrider.pair.channel import Channel, other_role
from outrider.pair.inbox import Inbox
from outrider.pair.messages import GREETING, TYPES, PairMessage, encode

_TIMED_OUT = 2
_CURSOR_PAIR_LINE_BYTES = 65_536
_ACK_NOTE = "an ack means applied, not accepted: the user may still decline that diff"


def add_send(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    add_role(parser)
    parser.add_argument("--type", choices=TYPES, default="chat", help="default: chat")
    text = parser.add_mutually_exclusive_group()
    text.add_argument("--text", help="the text, or - for stdin")
    text.add_argument("--text-file", metavar="FILE", help="a file with the text, or - for stdin")
    parser.add_argument("--patch-file", metavar="FILE", help="a file with the patch, or - for stdin")
    parser.add_argument("--ref", type=amount, metavar="SEQ", help="the message that this one answers")
    set_handler(parser, _send, "pair send .cursor-pair/1 --as cursor --type ack --ref 2", json=False)


def _send(args: argparse.Namespace) -> int:
    channel = open_channel(args.channel)
    if args.type == "diff" and args.patch_file is None:
        raise UsageError("A diff needs a patch.", "Pass --patch-file, or use `draft` and `send-diff`.")
    if args.text_file == args.patch_file == "-":
        raise UsageError("The text and the patch cannot both come from stdin.", "Put one in a file.")
    text = _message_text(args)
    patch = None if args.patch_file is None else _checked_patch(channel, _read_text(args.patch_file))
    if args.type == "diff":
        _refuse_after_a_decline(channel, args.role)
    receiver = other_role(args.role)
    warning = _ack_warning(channel, receiver, args.ref) if args.type == "ack" else ""
    if warning:
        output.print_note(f"warning: {warning}")
        text = f"{text}\n{warning}" if text else warning
    message = Inbox(channel, receiver).append(args.type, text, patch, args.ref)
    print_sent(channel, args.role, message)
    return exit_codes.OK


def _message_text(args: argparse.Namespace) -> str | None:
    if args.text_file is None:
        # argparse drops the value "--", and leaves an empty list in its place.
        return "--" if args.text == [] else args.text
    text = _read_text(args.text_file).replace("\r\n", "\n")
    if args.type == "chat" and args.text_file == "-" and not text.strip():
        raise UsageError("No text came on stdin, so nothing was sent.", "Pipe it in, or use a here-document.")
    return text


def _refuse_after_a_decline(channel: Channel, sender: str) -> None:
    from outrider.pair.declines import Declines
    from outrider.pair.diff_history import history

    diffs = [diff for diff in history(channel, sender) if diff.answer != "error"]
    Declines(channel, sender, diffs).refuse_once(restored=[])


def print_sent(channel: Channel, role: str, message: PairMessage, *, whole: bool = True) -> None:
    """Print the message. Unless `whole`, its `patch` is cut down to a line for each file."""
    line = message.line.encode() + b"\n"
    if whole:
        print_bytes(line)
    else:
        from outrider.core.diff.parse import sections

        outline = "".join(f"{section.first_line}\n" for section in sections(message.patch))
        print_bytes(encode(json.loads(line) | {"patch": outline}).line.encode() + b"\n")
    if len(line) > _CURSOR_PAIR_LINE_BYTES:
        from outrider.pair.presence import listeners

        if listeners(channel, other_role(role)) is None:
            output.print_note(
                "warning: If the other side runs cursor-pair, it may cut this message short at 64 KiB."
            )


def _read_text(name: str) -> str:
    """Read a file, or stdin for `-`."""
    if name == "-":
        source = "The input"
        raw = streams.read_input(MESSAGE_BYTES + 1)
    else:
        source = name
        with open(name, "rb") as file:
            raw = file.read(MESSAGE_BYTES + 1)
    if len(raw) > MESSAGE_BYTES:
        raise PairError(f"{source} is over {MESSAGE_BYTES // MIB} MiB.", "Send it in smaller steps.")
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in raw:
            return raw.decode("utf-8-sig")
    raise PairError(f"{source} is not UTF-8 text.", "Save it as UTF-8; binary data cannot be sent.")


def _checked_patch(channel: Channel, patch: str) -> str:
    from outrider.pair import sent_diffs
    from outrider.pair.diff_checks import check_patch

    # Git ends no header with CR, so if every line has one, an editor put them there.
    if patch.count("\r\n") == patch.count("\n"):
        patch = patch.replace("\r\n" if "\n" in patch else "\r", "\n")
    check_patch(channel, patch)
    sent_diffs.save(channel, patch, [])
    return patch


def _ack_warning(channel: Channel, sender: str, ref: float | None) -> str:
    """Say what is wrong with acknowledging message `ref` of `sender`, or return an empty text."""
    from outrider.pair.diff_checks import check_ack
    from outrider.pair.diff_history import recent_diffs

    diffs = recent_diffs(channel, sender)
    if diffs and ref and ref > Inbox(channel, other_role(sender)).last_seq():
        return f"There is no message {ref} to acknowledge; the latest diff is {diffs[-1].seq}."
    return check_ack(channel, diffs, ref)


def add_listen(parser: argparse.ArgumentParser) -> None:
    add_channel(parser)
    add_role(parser)
    parser.add_argument("--timeout", type=amount, default=480, metavar="S", help="default: 480; 0 looks once")
    parser.add_argument("--heartbeat", type=amount, default=30, metavar="S", help="default: 30; 0 for none")
    parser.add_argument(
        "--poll",
        type=amount,
        default=300,
        metavar="MS",
        help="for disks that report no changes (default: 300)",
    )
    set_handler(parser, _listen, "pair listen .cursor-pair/1 --as external --timeout 60", json=False)


def _listen(args: argparse.Namespace) -> int:
    from outrider.pair.diff_checks import check_ack, check_patch
    from outrider.pair.diff_history import recent_diffs
    from outrider.pair.listening import listen

    channel = open_channel(args.channel)
    diffs = cache(lambda: recent_diffs(channel, args.role))

    def show(message: PairMessage) -> None:
        # The other side may be cursor-pair, which checks neither.
        try:
            check_patch(channel, message.patch)
        except OutriderError as error:
            print_comment(f"do not apply diff {message.seq}: {error.cause}")
        print_bytes(message.line.encode() + b"\n")
        if message.type == "ack":
            print_comment(check_ack(channel, diffs(), message.ref) or _ACK_NOTE)
        elif message.type == "chat" and message.text.strip() == GREETING and args.role == "external":
            print_comment("that is the greeting of Cursor's agent, not the user's words; it needs no answer")

    has_messages = listen(
        channel,
        args.role,
        timeout_s=args.timeout,
        heartbeat_s=args.heartbeat,
        poll_s=args.poll / 1000,
        show=show,
        note=print_comment,
    )
    if has_messages:
        return exit_codes.OK
    print_comment(f"timeout after {args.timeout}s, no new messages")
    return _TIMED_OUT
