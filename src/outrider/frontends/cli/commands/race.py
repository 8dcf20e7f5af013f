"""`outrider race`: run one task several ways, and compare the results in a table."""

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

_HEADINGS = ("SESSION", "STATUS", "CHECKS", "FILES", "LINES", "TIME", "TOKENS", "")
_ELASTIC_COLUMNS = (0, 7)  # The title and the remark.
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
    task = run.read_message(args)
    client = Client()
    choices = {
        "models": args.model,
        "agents": args.agent,
        "n": args.n,
        "first": args.first,
        "repo": args.repo,
    }
    started = run.retry_after_trust(
        lambda: client.start_race(task, **choices, **run.options_of(args)), lambda: args.repo
    )
    runs = [result["run"] for result in started]
    try:
        if sys.stdout.isatty() and not args.json:
            _show_live_table(lambda: client.standings(runs, _REFRESH_S), runs)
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
        tables.print_table([_HEADINGS, *map(_row, final.runs)], elastic=_ELASTIC_COLUMNS)
        output.print_line(_recommendation(final))
    return _exit_code(final)


def _exit_code(final: Standings) -> int:
    if final.winner:
        return exit_codes.OK
    checks = [check for result in final.runs for check in result.checks]
    if any(check.passed is False for check in checks):
        return exit_codes.REFUSED
    return exit_codes.FAILED


def _show_live_table(fetch_standings: Callable[[], Standings], run_ids: list[str]) -> None:
    """Redraw the table until no run is live. Its rows keep the order of `run_ids`."""
    from rich.live import Live
    from rich.text import Text

    with Live(transient=True, auto_refresh=False) as display:
        standings = fetch_standings()
        while standings.live:
            results = sorted(standings.runs, key=lambda result: run_ids.index(result["run"]))
            table = tables.format_table([_HEADINGS, *map(_row, results)])
            display.update(Text(table, no_wrap=True, overflow="ellipsis"), refresh=True)
            standings = fetch_standings()


def _row(result: Result) -> tuple[str, ...]:
    usage = result.usage
    passed = [check for check in result.checks if check.passed]
    return (
        one_line(result.session, 40),
        result.status,
        f"{len(passed)}/{len(result.checks)}" if result.checks else "-",
        "-" if result.files is None else str(len(result.files)),
        "-" if result.files is None else str(lines_changed(result)),
        "-" if result.elapsed_s is None else duration(result.elapsed_s),
        "-" if usage.input_tokens is None else f"{usage.input_tokens + (usage.output_tokens or 0):,}",
        one_line(_remark(result), 60),
    )


def _remark(result: Result) -> str:
    """Say what a live run is doing, or what speaks against one that has ended."""
    if result.status in states.LIVE:
        latest = result.recent[-1].text if result.recent else ""
        return result.waiting or latest
    if result.error:
        return result.error
    return "edits existing tests" if result.tests_changed else ""


def _recommendation(final: Standings) -> str:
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
