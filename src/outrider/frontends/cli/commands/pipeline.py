"""`outrider pipeline`: from a ticket to a reviewed draft pull request."""

from __future__ import annotations

import json
import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from datetime import datetime

from outrider.core import limits
from outrider.core.capabilities import DEFAULT_RUNTIME, RUNTIMES
from outrider.core.errors import RepositoryError, UsageError
from outrider.core.wording import command, one_line
from outrider.frontends.cli import exit_codes, output, streams, tables
from outrider.frontends.cli.arguments import age, confirmed, positive
from outrider.frontends.cli.parser import set_handler
from outrider.host.git import top_level
from outrider.host.paths import Home
from outrider.pipeline import actions
from outrider.pipeline import platforms as pipeline_platforms
from outrider.pipeline.trace import report, store
from outrider.pipeline.trace import state as states

_CODES = {
    **dict.fromkeys(("failed", "malformed", "over_budget"), exit_codes.FAILED),
    "timeout": exit_codes.TIMED_OUT,
    **dict.fromkeys(("cancelled", "not_approved"), exit_codes.CANCELLED),
    **dict.fromkeys(("checks_failed", "refused"), exit_codes.REFUSED),
    **dict.fromkeys(("findings", "needs_detail"), exit_codes.NEEDS_A_PERSON),
}
_TICKET = "free text (- for stdin), or the address of a GitHub, Linear or Shortcut ticket"
_TRACE = "a trace's id or its start; by default, this repository's newest"


def add_pipeline(parser: ArgumentParser) -> None:
    set_handler(
        parser, lambda _: _help(parser), 'pipeline run "Add subtract to calc.py" --dry-run', json=False
    )
    commands = parser.add_subparsers(metavar="COMMAND", prog=parser.prog)

    def add(name: str, summary: str, act: Callable[[Namespace], int], *examples: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary}.")
        sub.add_argument("--repo", default=".", metavar="PATH", help="the checkout (default: here)")
        sub.set_defaults(flow="ticket", name=None, base="", platform=[], only=None, again=False)
        set_handler(sub, act, *(f"pipeline {name} {example}".rstrip() for example in examples))
        return sub

    run = add("run", "Take a ticket to a draft pull request", _start, "ENG-123", '"Add subtract" --dry-run')
    run.add_argument("subject", metavar="TICKET", help=_TICKET)
    stage = add("stage", "Run one stage alone", _stage, 'triage "Add subtract"', "implement")
    stage.add_argument(
        "name", metavar="NAME", choices=states.STAGES["ticket"][1:], help="one of: %(choices)s"
    )
    stage.add_argument("subject", metavar="TICKET", nargs="?", help=f"starts a new trace: {_TICKET}")
    stage.add_argument("--trace", help=_TRACE)
    resume = add("resume", "Go on from where a trace stopped", _resume, "--yes")
    preview = add("preview", "Show what a trace waits to publish", _preview, "")
    for sub in (resume, preview):
        sub.add_argument("trace", metavar="TRACE", nargs="?", help=_TRACE)
        sub.add_argument("--from", dest="source", metavar="FOLDER", help="a folder that --hand-over wrote")
        sub.add_argument("--seal", default="", help="with --from: the seal that was printed with it")
    review = add("review", "Review a pull request", _start, "12")
    fix = add("fix", "Fix and answer what a pull request's reviewers ask", _start, "12")
    for flow, sub in (("review", review), ("fix", fix)):
        sub.add_argument("subject", metavar="PR", help="its number or address")
        sub.set_defaults(flow=flow)
    for sub in (run, stage):
        sub.add_argument("--base", default="", metavar="BRANCH", help="default: the default branch")
        sub.add_argument("--platform", action="append", metavar="NAME", help="each gets its own pull request")
    for sub in (run, stage, resume):
        sub.add_argument("--again", action="store_true", help="even if the ticket has an open pull request")
    for sub in (run, stage, review, fix):
        _add_request(sub)
    for sub in (run, stage, resume, review, fix):
        _add_conduct(sub, sides=sub is not stage)
    add("matrix", "Print the platforms as an Actions matrix", _matrix, "")
    shown = add("report", "Show a trace's outcomes, time, runs, tokens and cost", _report, "", "--all")
    shown.add_argument("trace", metavar="TRACE", nargs="?", help=_TRACE)
    shown.add_argument("--all", action="store_true", help="list every trace")
    rm = add("rm", "Remove traces and their clones for good", _rm, "3f2a", "--older-than 30d")
    rm.add_argument("traces", metavar="TRACE", nargs="*", help="a trace's id or its start")
    rm.add_argument("--older-than", type=age, metavar="AGE", help="every trace not worked on for this long")
    init = add("init", "Write the GitHub Actions workflows", _init, "")
    init.add_argument("--force", action="store_true", help="replace workflows that differ")


def _add_request(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show what would be published, and no more")
    parser.add_argument("--check", action="append", default=[], metavar="CMD", help="replaces the project's")
    parser.add_argument("--hint", action="append", default=[], help="one line of up to 200 characters")
    runtimes = [runtime.name for runtime in RUNTIMES.values() if runtime.runs_pipelines]
    parser.add_argument(
        "--runtime", choices=runtimes, default=DEFAULT_RUNTIME, help=f"default: {DEFAULT_RUNTIME}"
    )


def _add_conduct(parser: ArgumentParser, *, sides: bool) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="approve all that would be published")
    parser.add_argument(
        "--trust-base", action="store_true", help="run the base's hooks, MCP servers, set-up and checks"
    )
    parser.add_argument(
        "--token-budget", type=positive, metavar="N", help="start no run once N tokens are spent"
    )
    parser.add_argument("--hand-over", metavar="FOLDER", help="write the trace there, for another machine")
    if sides:
        parser.add_argument("--only", choices=("prepare", "agent", "publish"), help="run only those stages")


def _help(parser: ArgumentParser) -> int:
    output.print_note(parser.format_help())
    return exit_codes.USAGE


def _start(args: Namespace) -> int:
    subject = _piped() if args.subject == "-" else args.subject
    platforms = pipeline_platforms.named(args.platform) if args.flow == "ticket" else []
    choices = {"base": args.base, "hints": args.hint, "checks": args.check, "runtime": args.runtime}
    home = Home.find()
    return _advance(
        args, store.begin(home, args.flow, subject, args.repo, platforms, dry_run=args.dry_run, **choices)
    )


def _piped() -> str:
    most = 4 * limits.MARKDOWN_CHARS + 3  # In UTF-8, with a byte order mark.
    if len(data := streams.read_input(most + 1)) > most:
        raise UsageError(
            f"The task is past the limit of {limits.MARKDOWN_CHARS:,} characters.",
            "Shorten it, or keep it in a file of the repository.",
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The task is not UTF-8 text.", "Save it as UTF-8.") from None


def _stage(args: Namespace) -> int:
    if args.subject is None:
        if (
            args.dry_run
            or args.check
            or args.hint
            or args.base
            or args.platform
            or args.runtime != DEFAULT_RUNTIME
        ):
            raise UsageError("A trace keeps the options that it began with.", "Give a TICKET for a new one.")
        return _advance(args, store.find(Home.find(), args.trace, args.repo))
    if args.trace:
        raise UsageError("A TICKET starts a new trace, so it cannot go with --trace.", "Give either.")
    return _start(args)


def _resume(args: Namespace) -> int:
    ids, _ = _named_traces(args)
    return _advance(args, ids)


def _named_traces(args: Namespace) -> tuple[list[str], str | None]:
    """Their ids, and the whole seal of one that was handed over."""
    if bool(args.source) != bool(args.seal) or (args.source and args.trace):
        raise UsageError("--from and --seal go together, in place of a TRACE.", "Give both, or neither.")
    if not args.source:
        return store.find(Home.find(), args.trace, args.repo), None
    from outrider.pipeline.trace import handover

    trace, seal = handover.read(Home.find(), args.source, args.seal.split(","), top_level(args.repo) or "")
    return [trace], seal


def _preview(args: Namespace) -> int:
    from outrider.pipeline import runner
    from outrider.pipeline.job import Operator
    from outrider.pipeline.sanitize.markdown import code_block

    ids, seal = _named_traces(args)
    for trace in ids:
        with runner.opened(Home.find(), trace, Operator.onlooker(_tell)) as job:
            previews = runner.previews(job)
        summary = [f"### What Outrider would publish for {trace}"]
        if not previews:
            summary.append("Nothing.")
        elif seal and actions.run_id():
            platform = job.request.platform or pipeline_platforms.DEFAULT
            summary.append(actions.approval_advice(job.request.repo, platform, seal))
        actions.add_summary(
            "\n\n".join([*summary, *(code_block(text, "diff") for text in previews.values()), ""])
        )
        if args.json:
            output.print_json({"trace": trace, "previews": previews, "seal": seal})
            continue
        for name, text in previews.items():
            _show_preview(name, text)
        if not previews:
            output.print_line(f"Trace {trace} has nothing to publish.")
    return exit_codes.OK


def _show_preview(stage: str, text: str) -> None:
    output.print_line(f"{stage} would publish:\n{_quoted(text)}\n")


def _advance(args: Namespace, ids: list[str]) -> int:
    # Slow to load, and the commands that only report need none of them.
    from outrider.pipeline import runner
    from outrider.pipeline.job import Operator
    from outrider.pipeline.trace import handover

    def approves(question: str, preview: str) -> bool:
        if not args.yes:
            output.print_note(_quoted(preview))
        return args.yes or confirmed(question)

    operator = Operator(
        _tell,
        approves,
        lambda question: args.trust_base or confirmed(question),
        args.token_budget,
        args.again,
    )
    home, reports, seals, unfinished = Home.find(), [], [], []
    for trace in ids:
        with runner.opened(home, trace, operator) as job:
            _tell(f"Trace {trace}{f' for {job.request.platform}' if job.request.platform else ''}")
            try:
                runner.advance(job, args.only, args.name)
            except KeyboardInterrupt:
                _tell(f"A run that has begun goes on. Continue with: {command('pipeline', 'resume', trace)}")
                raise
            if args.hand_over:
                seals.append(handover.write(job, args.hand_over))
            reports.append(report.describe(home, job.state) | ({"seal": seals[-1]} if seals else {}))
            if job.state.outcome not in states.SETTLED and job.resumable and not args.only:
                unfinished.append(trace)
    if seals:
        actions.set_output("seal", ",".join(seals))
        _tell(f"Seal: {','.join(seals)}")
    _show(reports, args.json)
    for trace in unfinished:
        _tell(f"Continue with: {command('pipeline', 'resume', trace)}")
    return min(filter(None, (_code(each, args.name) for each in reports)), default=exit_codes.OK)


def _code(shown: report.Report, stage: str | None) -> int:
    """An error comes before a finding. What another command will go on with is no failure."""
    outcomes = (
        each["outcome"] for each in shown["stages"] if not stage or each["stage"] in ("prepare", stage)
    )
    return min((_CODES[outcome] for outcome in outcomes if outcome in _CODES), default=exit_codes.OK)


def _show(reports: list[report.Report], as_json: bool) -> None:
    for each in reports:
        actions.add_summary(report.markdown(each))
        if as_json:
            output.print_json(each)
            continue
        for stage in each["stages"]:
            if stage["preview"]:
                _show_preview(stage["stage"], stage["preview"])
        output.print_line(f"Trace {each['trace']}: {_no_command(each['subject'])}")
        tables.print_table(report.rows(each))
        if rows := report.thread_rows(each):
            output.print_line(_quoted(tables.format_table(rows), "  "))
        for url in filter(None, (each["ticket_url"], each["pr_url"])):
            output.print_line(url)


def _report(args: Namespace) -> int:
    home = Home.find()
    if args.all:
        reports = [report.describe(home, state) for state in states.readable(home)]
        if args.json:
            output.print_json(reports)
        else:
            tables.print_table([["Trace", "Begun", "Flow", "Outcome", "Subject"], *_listed(reports)])
        return exit_codes.OK
    folders = (states.folder_of(home, trace) for trace in store.find(home, args.trace, args.repo))
    reports = [report.describe(home, states.load(folder)) for folder in folders]
    _show(reports, args.json)
    for stage in (stage for each in reports for stage in each["stages"] if not args.json):
        for text in filter(None, (stage["detail"], *stage["notes"])):
            output.print_line(_no_command(f"{stage['stage']}: {one_line(text, 2000)}"))
    return exit_codes.OK


def _listed(reports: list[report.Report]) -> Iterable[list[str]]:
    for each in reports:
        begun = f"{datetime.fromtimestamp(each['created']):%Y-%m-%d %H:%M}"
        yield [
            each["trace"],
            begun,
            each["flow"],
            each["outcome"],
            _no_command(one_line(each["subject"], 60)),
        ]


def _rm(args: Namespace) -> int:
    if bool(args.traces) == (args.older_than is not None):
        raise UsageError("Say which traces to remove.", "Give their ids, or else --older-than.")
    home = Home.find()
    ids = list(dict.fromkeys(t for name in args.traces for t in store.find(home, name or "?", args.repo)))
    ids = ids or states.unused_since(home, time.time() - args.older_than)
    for trace in ids:
        from outrider.pipeline.trace import removal  # Slow to load, and often there is nothing to remove.

        removal.remove(home, trace, _tell)
        if not args.json:
            output.print_line(f"Removed {trace}.")
    if args.json:
        output.print_json({"removed": ids})
    elif not ids:
        output.print_line("No trace is that old.")
    return exit_codes.OK


def _matrix(args: Namespace) -> int:
    platforms = pipeline_platforms.detect(args.repo)
    actions.set_output("matrix", json.dumps(pipeline_platforms.as_json(platforms)))
    actions.set_output("platforms", ",".join(platforms))
    output.print_json(pipeline_platforms.as_json(platforms))
    return exit_codes.OK


def _init(args: Namespace) -> int:
    if (top := top_level(args.repo)) is None:
        raise RepositoryError(f"{os.path.abspath(args.repo)} is not in a git repository.", "Go to one.")
    written = actions.init(top, force=args.force)
    if args.json:
        output.print_json({"written": written})
    else:
        output.print_line("\n".join(written))
    output.print_note(
        "Commit these. Then, in the repository's settings on GitHub:\n"
        "  1. Add the secret CURSOR_API_KEY.\n"
        "  2. Add the variable OUTRIDER_PACKAGE: what pip should install, such as git+https://...@COMMIT.\n"
        "  3. Give the environment `outrider` required reviewers, if your plan has them.\n"
        "     Without them, you approve by starting the workflow `Outrider publish`.\n"
        "  4. Add the secret GH_BOT_TOKEN, or let Actions create pull requests."
    )
    return exit_codes.OK


def _tell(text: str) -> None:
    output.print_note(_no_command(text))


def _quoted(text: str, margin: str = "  | ") -> str:
    return "\n".join(margin + _no_command(line) for line in text.rstrip().split("\n"))


def _no_command(line: str) -> str:
    """In the log of an Actions job, `::` at a line's start and `##[` anywhere are commands."""
    line = line.replace("##[", "## [")
    return line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line
