"""Putting a run's question to the user, and `outrider answer`."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from outrider.core.errors import UsageError
from outrider.core.wording import command
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import add_session, session_of
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.blocking import Run
    from outrider.core.replies import Question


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
    if args.json:
        output.print_json(result)
    else:
        output.print_line(f"{result.session} has your answer.")
    return exit_codes.OK


def worded(question: Question, title: str) -> str:
    # A line end in a label could pass for another choice.
    labels = (" ".join(choice.label.split()) for choice in question.choices)
    listed = (f"  {number}. {label}" for number, label in enumerate(labels, 1))
    how = "--skip" if not question.choices else "NUMBER..." if question.multiple else "NUMBER"
    return "\n".join((question.text, *listed, f"Answer with: {command('answer', title, how)}"))


def put(run: Run, question: Question) -> None:
    """At a terminal, wait for the answer here, unless it comes from elsewhere first."""
    import termios
    from select import select

    if typing := _has_the_keyboard():
        termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    output.print_note(worded(question, run.title))
    if not typing:
        return
    output.print_note(f"Or type {'the numbers' if question.multiple else 'a number'} here, or `skip`.")
    while _is_open(run, question):
        if select([0], [], [], 0.5)[0]:
            if not (line := os.read(0, 4096).decode(errors="replace")):
                return
            try:
                if line.strip():
                    run.answer(*_words(line.strip(), question), question=question.id)
            except UsageError as error:
                output.print_note(str(error))


def _is_open(run: Run, question: Question) -> bool:
    asked = run.status().question
    return asked is not None and asked.id == question.id


def _has_the_keyboard() -> bool:
    """A job in the background would be stopped for touching the terminal."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return os.isatty(0)


def _words(line: str, question: Question) -> list[str]:
    if line.casefold() in (choice.label.casefold() for choice in question.choices):
        return [line]
    return [] if line.casefold() == "skip" else line.replace(",", " ").split() or [line]
