"""Shows a run's question, and at a terminal reads the answer."""

from __future__ import annotations

import os

from outrider.core.errors import UsageError
from outrider.core.wording import command
from outrider.frontends.cli import output
from outrider.frontends.cli.streams import STDIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.blocking import Run
    from outrider.core.replies import Question

_POLL_S = 0.5
_LINE_BYTES = 4096


def format_question(question: Question, title: str) -> str:
    """Format the question, its numbered choices, and the command that answers it."""
    lines = [question.text]
    for number, choice in enumerate(question.choices, 1):
        label = " ".join(choice.label.split())  # A line end in a label could pass for another choice.
        lines.append(f"  {number}. {label}")
    if not question.choices:
        answer = "--skip"
    elif question.multiple:
        answer = "NUMBER..."
    else:
        answer = "NUMBER"
    lines.append(f"Answer with: {command('answer', title, answer)}")
    return "\n".join(lines)


def ask(run: Run, question: Question) -> None:
    """Show the question. At a terminal, wait for the answer here, unless it comes from elsewhere first."""
    import termios

    has_keyboard = _has_the_keyboard()
    if has_keyboard:
        termios.tcflush(STDIN, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    output.print_note(format_question(question, run.title))
    if has_keyboard:
        numbers = "the numbers" if question.multiple else "a number"
        output.print_note(f"Or type {numbers} here, or `skip`.")
        _read_answer(run, question)


def _read_answer(run: Run, question: Question) -> None:
    from select import select

    while _is_open(run, question):
        readable, _, _ = select([STDIN], [], [], _POLL_S)
        if not readable:
            continue
        typed = os.read(STDIN, _LINE_BYTES).decode(errors="replace")
        if not typed:
            return
        if typed.isspace():
            continue
        try:
            run.answer(*_choices_in(typed.strip(), question), question=question.id)
        except UsageError as error:
            output.print_note(str(error))


def _is_open(run: Run, question: Question) -> bool:
    current = run.status().question
    return current is not None and current.id == question.id


def _has_the_keyboard() -> bool:
    """Say whether we may read the terminal. A job in the background would be stopped for that."""
    try:
        return os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:
        return os.isatty(STDIN)


def _choices_in(line: str, question: Question) -> list[str]:
    """Read a typed line as one whole label, as `skip`, or as several numbers or labels."""
    labels = [choice.label.casefold() for choice in question.choices]
    if line.casefold() in labels:
        return [line]
    if line.casefold() == "skip":
        return []
    return line.replace(",", " ").split() or [line]
