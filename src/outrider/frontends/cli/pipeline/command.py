"""The arguments of `outrider pipeline` and of its subcommands."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from outrider.core.capabilities import DEFAULT_RUNTIME, RUNTIMES
from outrider.core.states import SANDBOX_LEVELS
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import age, positive
from outrider.frontends.cli.parser import set_handler
from outrider.frontends.cli.pipeline import run_stages, traces, workflows
from outrider.pipeline.trace import state as trace_state

_TICKET = "free text (- for stdin), or the address of a GitHub, Linear or Shortcut ticket"
_TRACE = "a trace's id or its start; by default, this repository's newest"


def add_pipeline(parser: ArgumentParser) -> None:
    example = 'pipeline run "Add subtract to calc.py" --dry-run'
    set_handler(parser, lambda _: _print_help(parser), example, json=False)
    commands = parser.add_subparsers(metavar="COMMAND", prog=parser.prog)
    _add_run(commands)
    _add_stage(commands)
    _add_resume_and_preview(commands)
    _add_pull_request_flow(commands, "review", "Review a pull request")
    _add_pull_request_flow(commands, "fix", "Fix and answer what a pull request's reviewers ask")
    _add_command(commands, "matrix", "Print the platforms as an Actions matrix", workflows.print_matrix, "")
    _add_report_and_rm(commands)
    init = _add_command(commands, "init", "Write the GitHub Actions workflows", workflows.write_workflows, "")
    init.add_argument("--force", action="store_true", help="replace workflows that differ")


def _add_command(
    commands: Any, name: str, summary: str, handler: Callable[[Namespace], int], *examples: str
) -> ArgumentParser:
    """Add a subcommand. Each example holds only the words after the subcommand's name."""
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=f"{summary}.")
    parser.add_argument("--repo", default=".", metavar="PATH", help="the checkout (default: here)")
    # The handlers are shared, so every subcommand needs a value for the options that only some have.
    parser.set_defaults(flow="ticket", name=None, base="", platform=[], only=None, again=False)
    set_handler(parser, handler, *(f"pipeline {name} {example}".rstrip() for example in examples))
    return parser


def _add_run(commands: Any) -> None:
    summary = "Take a ticket to a draft pull request"
    parser = _add_command(commands, "run", summary, run_stages.start, "ENG-123", '"Add subtract" --dry-run')
    parser.add_argument("subject", metavar="TICKET", help=_TICKET)
    _add_ticket_options(parser)
    _add_new_trace_options(parser)
    _add_advance_options(parser)
    _add_only(parser)


def _add_stage(commands: Any) -> None:
    examples = 'triage "Add subtract"', "implement"
    parser = _add_command(commands, "stage", "Run one stage alone", run_stages.run_stage, *examples)
    _prepare, *stages = trace_state.STAGES["ticket"]
    parser.add_argument("name", metavar="NAME", choices=stages, help="one of: %(choices)s")
    parser.add_argument("subject", metavar="TICKET", nargs="?", help=f"starts a new trace: {_TICKET}")
    parser.add_argument("--trace", help=_TRACE)
    _add_ticket_options(parser)
    _add_new_trace_options(parser)
    _add_advance_options(parser)


def _add_resume_and_preview(commands: Any) -> None:
    resume = _add_command(commands, "resume", "Go on from where a trace stopped", run_stages.resume, "--yes")
    preview = _add_command(commands, "preview", "Show what a trace waits to publish", traces.preview, "")
    for parser in (resume, preview):
        parser.add_argument("trace", metavar="TRACE", nargs="?", help=_TRACE)
        parser.add_argument("--from", dest="source", metavar="FOLDER", help="a folder that --hand-over wrote")
        parser.add_argument("--seal", default="", help="with --from: the seal that was printed with it")
    _add_again(resume)
    _add_advance_options(resume)
    _add_only(resume)


def _add_pull_request_flow(commands: Any, flow: str, summary: str) -> None:
    parser = _add_command(commands, flow, summary, run_stages.start, "12")
    parser.add_argument("subject", metavar="PR", help="its number or address")
    parser.set_defaults(flow=flow)
    _add_new_trace_options(parser)
    _add_advance_options(parser)
    _add_only(parser)


def _add_report_and_rm(commands: Any) -> None:
    summary = "Show a trace's outcomes, time, runs, tokens and cost"
    parser = _add_command(commands, "report", summary, traces.show_report, "", "--all")
    parser.add_argument("trace", metavar="TRACE", nargs="?", help=_TRACE)
    parser.add_argument("--all", action="store_true", help="list every trace")

    summary = "Remove traces and their clones for good"
    parser = _add_command(commands, "rm", summary, traces.remove, "3f2a", "--older-than 30d")
    parser.add_argument("traces", metavar="TRACE", nargs="*", help="a trace's id or its start")
    parser.add_argument(
        "--older-than", type=age, metavar="AGE", help="every trace not worked on for this long"
    )


def _add_ticket_options(parser: ArgumentParser) -> None:
    parser.add_argument("--base", default="", metavar="BRANCH", help="default: the default branch")
    parser.add_argument("--platform", action="append", metavar="NAME", help="each gets its own pull request")
    _add_again(parser)


def _add_again(parser: ArgumentParser) -> None:
    parser.add_argument("--again", action="store_true", help="even if the ticket has an open pull request")


def _add_new_trace_options(parser: ArgumentParser) -> None:
    """Add the options that a trace keeps from its start."""
    parser.add_argument("--dry-run", action="store_true", help="show what would be published, and no more")
    parser.add_argument("--check", action="append", default=[], metavar="CMD", help="replaces the project's")
    parser.add_argument("--hint", action="append", default=[], help="one line of up to 200 characters")
    parser.add_argument(
        "--sandbox", metavar="LEVEL", type=str.lower, choices=SANDBOX_LEVELS, help="strict, files or off"
    )
    runtimes = [runtime.name for runtime in RUNTIMES.values() if runtime.runs_pipelines]
    parser.add_argument(
        "--runtime", choices=runtimes, default=DEFAULT_RUNTIME, help=f"default: {DEFAULT_RUNTIME}"
    )


def _add_advance_options(parser: ArgumentParser) -> None:
    """Add the options that hold only for this command's work on a trace."""
    parser.add_argument("-y", "--yes", action="store_true", help="approve all that would be published")
    parser.add_argument(
        "--trust-base", action="store_true", help="run the base's hooks, MCP servers, set-up and checks"
    )
    parser.add_argument(
        "--token-budget", type=positive, metavar="N", help="start no run once N tokens are spent"
    )
    parser.add_argument("--hand-over", metavar="FOLDER", help="write the trace there, for another machine")


def _add_only(parser: ArgumentParser) -> None:
    parser.add_argument("--only", choices=("prepare", "agent", "publish"), help="run only those stages")


def _print_help(parser: ArgumentParser) -> int:
    output.print_note(parser.format_help())
    return exit_codes.USAGE
