"""`outrider subscribe`: notify a person when a run ends or asks a question."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from outrider.client.blocking import Client, Session
from outrider.core.errors import UsageError
from outrider.core.wording import duration
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import seconds
from outrider.frontends.cli.parser import set_handler


def add_subscribe(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", nargs="?", help="a title or its start")
    parser.add_argument("--all", action="store_true", help="every session, present and future")
    parser.add_argument(
        "--command",
        metavar="NAME",
        default="desktop",
        help="a command under [notify] in your config.toml (default: a desktop notification)",
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--every", type=seconds, metavar="TIME", help="tell of progress too, this often")
    choice.add_argument("--off", action="store_true", help="end this subscription")
    set_handler(parser, _subscribe, 'subscribe "Add subtract"', "subscribe --all --command chat --every 10m")


def _subscribe(args: Namespace) -> int:
    names_session = args.session is not None
    if args.all == names_session:
        raise UsageError("It needs a session or --all, and not both.", "Give one of them.")
    client = Client(caller=f"notify:{args.command}")
    subscribe = client.subscribe_to_all if args.all else Session(client.pool, args.session).subscribe
    subscription = subscribe(0 if args.off else args.every, digests=bool(args.every))
    subject = subscription.session or "every session"
    if args.json:
        output.print_json(subscription)
    elif subscription.subscribed:
        progress = (
            f", and progress every {duration(subscription.interval_s)}" if subscription.interval_s else ""
        )
        output.print_line(f"Subscribed {args.command} to {subject}: endings and questions{progress}.")
    else:
        output.print_line(f"Unsubscribed {args.command} from {subject}.")
    return exit_codes.OK
