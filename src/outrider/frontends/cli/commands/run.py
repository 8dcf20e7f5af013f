"""`outrider run`, `new`, `send` and `attach`: give Cursor work, and watch it."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from outrider.client import messages
from outrider.client.blocking import Client, Run
from outrider.core import limits, states
from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.errors import OutriderError, Untrusted
from outrider.core.wording import command
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.arguments import add_session, confirmed, seconds, session_of
from outrider.frontends.cli.parser import set_handler
from outrider.frontends.cli.view.watch import reattach_hint, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

_DELIVERY_NOTES = {
    "interrupted": "The live run is cancelled first; this message starts once that is seen.",
    "queued": "The message waits for the live run to end.",
    "steered": "The live run has the message.",
}


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("message", metavar="TASK", help="what to do, or - to read it from stdin")
    parser.add_argument("--title", metavar="T", help="the session's name (default: from the task)")
    add_options(parser, session=True)
    _add_message_options(parser)
    set_handler(
        parser, _run, 'run "Add subtract to calc.py"', "run - --runtime cloud --open-pr --detach < task.md"
    )


def _run(args: Namespace) -> int:
    task = read_message(args)
    client = Client()
    run = retry_after_trust(
        lambda: client.start(task, title=args.title, repo=args.repo, **_message_options(args)),
        lambda: args.repo,
    )
    return _watch_or_detach(run, args)


def add_new(parser: ArgumentParser) -> None:
    parser.add_argument("title", metavar="TITLE", nargs="?", help="its name (default: from the repository's)")
    add_options(parser, session=True)
    set_handler(parser, _new, 'new "Fix retries" --runtime cloud')


def _new(args: Namespace) -> int:
    session = Client().create_session(args.title, args.repo, **options_of(args))
    if args.json:
        output.print_json(session.known)
    else:
        output.print_line(session.title)
        output.print_note(f"Give it work with: {command('send', session.title, 'MESSAGE')}")
    return exit_codes.OK


def add_send(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("message", metavar="MESSAGE", help="what to say, or - to read it from stdin")
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--queue", action="store_true", help="wait for a live run, rather than cancel it")
    when.add_argument("--steer", action="store_true", help="hand the message to a live cloud or local run")
    add_options(parser, session=False)
    _add_message_options(parser)
    set_handler(parser, _send, 'send "Add subtract" "Now add a test for it"')


def _send(args: Namespace) -> int:
    message = read_message(args)
    session = session_of(args)
    run = retry_after_trust(
        lambda: session.send(message, queue=args.queue, steer=args.steer, **_message_options(args)),
        lambda: session.status()["cwd"],  # Only a session with a checkout can be untrusted.
    )
    return _watch_or_detach(run, args)


def add_attach(parser: ArgumentParser) -> None:
    add_session(parser)
    set_handler(parser, _attach, 'attach "Add subtract"')


def _attach(args: Namespace) -> int:
    session = session_of(args)
    result = session.status()
    if result.run is None:
        cure = f"Give it work with: {command('send', result.session, 'MESSAGE')}"
        raise OutriderError(f"{result.session!r} has had no message yet.", cure)
    return watch(Run(session.pool, result.run, result), json=args.json)


def add_options(parser: ArgumentParser, *, session: bool, without: tuple[str, ...] = ()) -> None:
    """Add the options of a run, and with `session` those of a new session too, for `options_of` to collect.

    Each one's `dest` is a field of core.options.Options.
    """
    group = parser.add_argument_group("how it runs" if session else "for this run only, though a model stays")
    names = []

    def add(flag: str, **details: Any) -> None:
        if flag not in without:
            names.append(group.add_argument(flag, **details).dest)

    if session:
        parser.add_argument(
            "--repo", default=".", metavar="PATH", help="a folder, or on cloud a repository's address"
        )
        add("--runtime", metavar="R", help=", ".join(RUNTIME_NAMES))
        add("--agent", metavar="NAME", help="an agent from `outrider agents`")
    add("--model", metavar="M", help="an id, or id[key=value,...]")
    add("--mode", metavar="M", help=", ".join(states.MODES))
    add(
        "--tools",
        type=lambda text: text.replace(",", " ").split(),
        metavar="A,B",
        help="allow only these tools",
    )
    add(
        "--inactivity-timeout",
        dest="inactivity_timeout_s",
        type=seconds,
        metavar="S",
        help="stop after this much silence (600; 0 is off)",
    )
    add("--max-wall", dest="max_wall_s", type=seconds, metavar="S", help="stop after this long (0 is off)")
    add(
        "--check",
        dest="checks",
        action="append",
        metavar="CMD",
        help="run this once the agent ends; repeat it",
    )
    add("--fix-rounds", type=int, metavar="N", help="send a failed check back this many times (2)")
    add("--check-timeout", dest="check_timeout_s", type=seconds, metavar="S", help="each check's limit (600)")
    add("--unguarded", action="store_true", default=None, help="only record what the guard would say")
    add("--sandbox", metavar="LEVEL", help="strict, files or off")
    if session:
        add("--worktree", action="store_true", default=None, help="work in a checkout of its own")
        add("--branch", metavar="B", help="cloud: start from this pushed branch")
        add("--pool", metavar="NAME", help="cloud: run on this team pool")
        add("--open-pr", action="store_true", default=None, help="cloud: open a pull request")
    parser.set_defaults(options=names)


def _add_message_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--image", action="append", default=[], metavar="FILE", help="cloud: attach a file or address"
    )
    parser.add_argument("--detach", action="store_true", help="return once the message is accepted")
    parser.add_argument("--debug", action="store_true", help="print the raw frames, redacted")


def options_of(args: Namespace) -> dict[str, Any]:
    """Collect the options that `add_options` added and the user gave."""
    values = {name: getattr(args, name) for name in args.options}
    return {name: value for name, value in values.items() if value is not None}


def _message_options(args: Namespace) -> dict[str, Any]:
    return options_of(args) | {"images": args.image, "debug": _shows_frames(args)}


def _shows_frames(args: Namespace) -> bool:
    is_asked_for = args.debug or os.environ.get("CURSOR_SDK_DEBUG") == "1"
    return is_asked_for and not args.detach


def read_message(args: Namespace) -> str:
    """Return the task or message, which `-` reads from stdin."""
    if args.message != "-":
        return str(args.message)
    data = streams.read_input(limits.MESSAGE_BYTES + 1)
    if len(data) > limits.MESSAGE_BYTES:
        raise messages.too_long()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise messages.not_utf8() from None
    if "\0" in text:
        raise messages.not_utf8()
    return text.replace("\r\n", "\n").strip("\n")


def retry_after_trust(send: Callable[[], T], folder: Callable[[], str]) -> T:
    """Call `send`. If the repository is not trusted, offer at a terminal to trust it, and call again."""
    try:
        return send()
    except Untrusted as untrusted:
        if not confirmed(f"{untrusted.cause}\nHave you read it, and do you trust it?"):
            raise
    from outrider.frontends.cli.commands.trust import confirm

    confirm(folder())
    return send()


def _watch_or_detach(run: Run, args: Namespace) -> int:
    accepted = run.known
    if delivery_note := _DELIVERY_NOTES.get(accepted["delivery"]):
        output.print_note(delivery_note)
    if not args.detach:
        return watch(run, json=args.json, debug=_shows_frames(args))
    for note in accepted.notes:
        output.print_note(f"Note: {note}")
    if args.json:
        output.print_json(accepted)
    else:
        output.print_line(accepted.session)
        output.print_note(reattach_hint(accepted.session))
    return exit_codes.OK
