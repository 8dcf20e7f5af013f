"""`outrider answer`: answer the question that a run waits on."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from outrider.core.errors import UsageError
from outrider.core.wording import command
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import add_session, session_of
from outrider.frontends.cli.parser import set_handler


def add_answer(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument(
        "choices", metavar="CHOICE", nargs="*", help="by number or label; `status` lists them"
    )
    parser.add_argument("--skip", action="store_true", help="leave the question unanswered")
    set_handler(parser, _answer, 'answer "Add subtract" 2')


def _answer(args: Namespace) -> int:
    if bool(args.choices) == args.skip:
        raise UsageError(
            "An answer is either a choice or --skip.",
            f"Give one of them; `{command('status', args.session)}` shows the choices.",
        )
    result = session_of(args).answer(*args.choices)
    output.print_result(result, f"{result.session} has your answer.", as_json=args.json)
    return exit_codes.OK
