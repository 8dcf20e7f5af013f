"""`outrider pipeline preview`, `report` and `rm`: show and remove stored traces."""

from __future__ import annotations

import time
from argparse import Namespace
from datetime import datetime
from typing import TYPE_CHECKING

from outrider.core.errors import UsageError
from outrider.core.wording import one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.pipeline.printing import defused, print_preview, print_progress, print_reports
from outrider.host.git.command import top_level
from outrider.host.paths import Home
from outrider.pipeline import github_actions
from outrider.pipeline import platforms as pipeline_platforms
from outrider.pipeline.trace import report, store
from outrider.pipeline.trace import state as trace_state

if TYPE_CHECKING:
    from outrider.pipeline.job import Job


def named_traces(args: Namespace) -> tuple[list[str], str | None]:
    """Return the ids of the traces that the arguments name, and the whole seal if one was handed over."""
    if bool(args.source) != bool(args.seal) or (args.source and args.trace):
        raise UsageError("--from and --seal go together, in place of a TRACE.", "Give both, or neither.")
    if not args.source:
        return store.find(Home.find(), args.trace, args.repo), None
    from outrider.pipeline.trace import handover

    trace, seal = handover.read(Home.find(), args.source, args.seal.split(","), top_level(args.repo) or "")
    return [trace], seal


def preview(args: Namespace) -> int:
    from outrider.pipeline import runner
    from outrider.pipeline.job import Operator

    traces, seal = named_traces(args)
    for trace in traces:
        with runner.opened(Home.find(), trace, Operator.onlooker(print_progress)) as job:
            previews = runner.previews(job)
        github_actions.add_summary(_preview_summary(job, previews, seal))
        if args.json:
            output.print_json({"trace": trace, "previews": previews, "seal": seal})
        elif previews:
            for stage, text in previews.items():
                print_preview(stage, text)
        else:
            output.print_line(f"Trace {trace} has nothing to publish.")
    return exit_codes.OK


def _preview_summary(job: Job, previews: dict[str, str], seal: str | None) -> str:
    """Write the previews as Markdown, for the summary of an Actions job."""
    from outrider.pipeline.sanitize.markdown import code_block

    paragraphs = [f"### What Outrider would publish for {job.trace}"]
    if not previews:
        paragraphs.append("Nothing.")
    elif seal and github_actions.run_id():
        platform = job.request.platform or pipeline_platforms.DEFAULT
        paragraphs.append(github_actions.approval_advice(job.request.repo, platform, seal))
    paragraphs += [code_block(text, "diff") for text in previews.values()]
    return "\n\n".join([*paragraphs, ""])


def show_report(args: Namespace) -> int:
    home = Home.find()
    if args.all:
        _list_traces(home, as_json=args.json)
        return exit_codes.OK
    reports = []
    for trace in store.find(home, args.trace, args.repo):
        state = trace_state.load(trace_state.folder_of(home, trace))
        reports.append(report.describe(home, state))
    print_reports(reports, as_json=args.json)
    if not args.json:
        for trace_report in reports:
            _print_details(trace_report)
    return exit_codes.OK


def _print_details(trace_report: report.Report) -> None:
    for stage in trace_report["stages"]:
        for text in (stage["detail"], *stage["notes"]):
            if text:
                output.print_line(defused(f"{stage['stage']}: {one_line(text, 2000)}"))


def _list_traces(home: Home, *, as_json: bool) -> None:
    reports = [report.describe(home, state) for state in trace_state.readable(home)]
    if as_json:
        output.print_json(reports)
    else:
        tables.print_table([["Trace", "Begun", "Flow", "Outcome", "Subject"], *map(_row, reports)])


def _row(trace_report: report.Report) -> list[str]:
    begun = f"{datetime.fromtimestamp(trace_report['created']):%Y-%m-%d %H:%M}"
    subject = defused(one_line(trace_report["subject"], 60))
    return [trace_report["trace"], begun, trace_report["flow"], trace_report["outcome"], subject]


def remove(args: Namespace) -> int:
    home = Home.find()
    traces = _traces_to_remove(home, args)
    for trace in traces:
        from outrider.pipeline.trace import removal  # Slow to load, and often there is nothing to remove.

        removal.remove(home, trace, print_progress)
        if not args.json:
            output.print_line(f"Removed {trace}.")
    if args.json:
        output.print_json({"removed": traces})
    elif not traces:
        output.print_line("No trace is that old.")
    return exit_codes.OK


def _traces_to_remove(home: Home, args: Namespace) -> list[str]:
    has_age = args.older_than is not None
    if bool(args.traces) == has_age:
        raise UsageError("Say which traces to remove.", "Give their ids, or else --older-than.")
    if has_age:
        return trace_state.unused_since(home, time.time() - args.older_than)
    traces = []
    for name in args.traces:
        traces += store.find(home, name or "?", args.repo)  # An empty name would find the newest trace.
    return list(dict.fromkeys(traces))
