"""`outrider pair`: its commands, and cursor-pair's exit codes: 2 is a timeout, and every failure is 1."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module

from outrider.core.errors import OutriderError, UsageError
from outrider.core.wording import nearest
from outrider.frontends.cli.main import Parser
from outrider.frontends.cli.output import FAILED, OK, inert, tell, write
from outrider.pair.channel import ROLES, Channel
from outrider.pair.remove_old_refs import needs_upgrade, upgrade

# Each command's module, which has `add_<command>(parser)`, and its line in the help.
COMMANDS = {
    "new": ("channels", "Make a channel for the project in this folder"),
    "send": ("messages", "Send a message to the other side"),
    "listen": ("messages", "Wait for messages, and print them; exit 2 on a timeout"),
    "changes": ("edits", "Show what changed since you last asked, and what became of your diffs"),
    "draft": ("edits", "Make working copies of files"),
    "send-diff": ("edits", "Send all drafts as one diff"),
    "restore": ("edits", "Bring back the drafts of a diff that was sent"),
    "status": ("channels", "Show the message counts, and who is listening"),
    "close": ("channels", "End the pairing, and tell the other side"),
    "clean": ("channels", "Remove closed channels"),
    "init": ("channels", "Write the prompt file for an agent"),
}


def add_pair(parser: argparse.ArgumentParser) -> None:
    listed = "\n".join(f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items())
    parser.usage = "outrider pair COMMAND ..."
    parser.description = f"{parser.description}\n\ncommands:\n{listed}"
    parser.epilog = "example:\n  outrider pair init claude cursor"
    # No word is an option to this parser, whose usage errors would exit with 2.
    parser.prefix_chars = "\0"
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(act=lambda args: _run(parser, args.words))


def add_command(parser: argparse.ArgumentParser, name: str) -> None:
    module = import_module(f"{__package__}.{COMMANDS[name][0]}")
    getattr(module, f"add_{name.replace('-', '_')}")(parser)


def _run(overview: argparse.ArgumentParser, words: list[str]) -> int:
    try:
        return _dispatch(overview, words)
    except OutriderError as error:
        tell(f"error: {error}")
    except BrokenPipeError:
        raise
    except OSError as error:
        what = error.filename or "A read or write failed"
        tell(f"error: {what}: {error.strerror}. Check the path, its permissions and the free space.")
    return FAILED


def _dispatch(overview: argparse.ArgumentParser, words: list[str]) -> int:
    if not words or words[0] in ("help", "--help", "-h"):
        write(sys.stdout, overview.format_help())
        return OK if words else FAILED
    name = words[0]
    if name not in COMMANDS:
        raise UsageError(
            f"There is no command {name!r}.", f"{nearest(name, COMMANDS)}See `outrider pair help`."
        )
    parser = Parser(f"outrider pair {name}", description=f"{COMMANDS[name][1]}.")
    add_command(parser, name)
    parser.intermixed = name in ("draft", "restore")
    parse = parser.parse_intermixed_args if parser.intermixed else parser.parse_args
    args = parse(_text_as_typed(words[1:]))
    return int(args.act(args))


def _text_as_typed(words: list[str]) -> list[str]:
    """Joins `--text` to its value, which argparse would take for a flag if it starts with a dash."""
    joined, rest = [], iter(words)
    for word in rest:
        value = next(rest, None) if word == "--text" else None
        joined.append(word if value is None else "--text-file=-" if value == "-" else f"--text={value}")
    return joined


def add_channel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("channel", metavar="CHANNEL", help="the path that `new` printed")


def open_channel(path: str) -> Channel:
    """The channel at `path`, which must exist. One that an earlier release left is brought up to date."""
    channel = Channel(path)
    channel.require_present()
    if needs_upgrade(channel):
        upgrade(channel.project)
    return channel


def add_role(parser: argparse.ArgumentParser, *, required: bool = True, default: str | None = None) -> None:
    text = "who you are" + (f" (default: {default})" if default else "")
    parser.add_argument("--as", dest="role", choices=ROLES, required=required, default=default, help=text)


def amount(text: str) -> float:
    """A number of 0 or more, which prints without a fraction if it has none."""
    try:
        value = float(text)
    except ValueError:
        value = -1
    if not 0 <= value < float("inf"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")
    return int(value) if value % 1 == 0 else value


def put(data: bytes) -> None:
    """Write all of `data`, whatever the locale, before returning."""
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(1, view) :]
        except BlockingIOError:  # the caller's pipe does not block
            import select

            select.select([], [1], [])


def note(text: str) -> None:
    """A `#` line among the data. Nothing in it can start a line of its own."""
    put(f"# {' '.join(inert(text).splitlines())}\n".encode(errors="backslashreplace"))
