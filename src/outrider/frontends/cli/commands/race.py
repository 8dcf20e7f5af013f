"""`outrider race`: one task, several runs, one table."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from outrider.client.blocking import Client
from outrider.client.race import lines_changed
from outrider.core import states
from outrider.core.wording import command, duration, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.arguments import positive
from outrider.frontends.cli.commands import run
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.core.replies import Result, Standings

_HEAD = ("SESSION", "STATUS", "CHECKS", "FILES", "LINES", "TIME", "TOKENS", "")
_REFRESH_S = 0.5


def add_race(parser: ArgumentParser) -> None:
    parser.add_argument("message", metavar="TASK", help="what to do, or - to read it from stdin")
    parser.add_argument(
        "--model", action="append", default=[], metavar="M", help="a model to race; repeat it"
    )
    parser.add_argument(
        "--agent", action="append", default=[], metavar="NAME", help="an agent to race; repeat it"
    )
    parser.add_argument("-n", type=positive, metavar="N", help="run each this many times")
    parser.add_argument("--first", action="store_true", help="stop the rest when one passes its checks")
    run.add_options(parser, session=True, without=("--model", "--agent", "--mode", "--worktree"))
    set_handler(
        parser, _race, 'race "Fix the flaky test" --model composer-2.5 --model gpt-5.5 --check "pytest -q"'
    )


def _race(args: Namespace) -> int:
    client, task = Client(), run.message_of(args)
    choices = {
        "models": args.model,
        "agents": args.agent,
        "n": args.n,
        "first": args.first,
        "repo": args.repo,
    }
    started = run.trusting(
        lambda: client.start_race(task, **choices, **run.options_of(args)), lambda: args.repo
    )
    runs = [result["run"] for result in started]
    try:
        if sys.stdout.isatty() and not args.json:
            _live_table(lambda: client.standings(runs, _REFRESH_S), runs)
        else:
            output.print_note("Racing: " + ", ".join(repr(result.session) for result in started))
        final = client.standings(runs)
    except KeyboardInterrupt:
        stops = "".join(f"\n  {command('stop', result.session)}" for result in started)
        output.print_note(f"\nDetached; the runs go on, and `outrider list` shows them. To stop them:{stops}")
        return exit_codes.INTERRUPTED
    if args.json:
        output.print_json(final)
    else:
        tables.print_table([_HEAD, *map(_row, final.runs)], elastic=(0, 7))
        output.print_line(_advice(final))
    checked = any(check.passed is False for result in final.runs for check in result.checks)
    return exit_codes.OK if final.winner else exit_codes.REFUSED if checked else exit_codes.FAILED


def _live_table(look: Callable[[], Standings], order: list[str]) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(transient=True, auto_refresh=False) as live:
        while (now := look()).live:
            rows = map(_row, sorted(now.runs, key=lambda result: order.index(result["run"])))
            live.update(
                Text(tables.format_table([_HEAD, *rows]), no_wrap=True, overflow="ellipsis"), refresh=True
            )


def _row(result: Result) -> tuple[str, ...]:
    usage, checks = result.usage, result.checks
    doing = result.waiting or (result.recent[-1].text if result.recent else "")
    remark = (
        doing
        if result.status in states.LIVE
        else result.error or "edits existing tests" * bool(result.tests_changed)
    )
    return (
        one_line(result.session, 40),
        result.status,
        f"{sum(bool(check.passed) for check in checks)}/{len(checks)}" if checks else "-",
        "-" if result.files is None else str(len(result.files)),
        "-" if result.files is None else str(lines_changed(result)),
        "-" if result.elapsed_s is None else duration(result.elapsed_s),
        "-" if usage.input_tokens is None else f"{usage.input_tokens + (usage.output_tokens or 0):,}",
        one_line(remark, 60),
    )


def _advice(final: Standings) -> str:
    if not final.winner:
        return (
            "\nNo winner: no run completed with a change that passes its checks. "
            "`outrider status SESSION` says why."
        )
    why = (
        "the smallest change that passes"
        if final.runs[0].checks
        else "the smallest change; no check was given"
    )
    return (
        f"\nRecommended: {final.winner} ({why}).\nRead it:  {command('diff', final.winner)}"
        f"\nTake it:  {command('apply', final.winner)}\nDrop one: outrider rm --force SESSION"
    )
