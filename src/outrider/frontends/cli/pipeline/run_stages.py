"""`outrider pipeline run`, `review`, `fix`, `stage` and `resume`: the commands that run a trace's stages."""

from __future__ import annotations

import atexit
import gc
from argparse import Namespace
from typing import TYPE_CHECKING

from outrider.core import limits
from outrider.core.capabilities import DEFAULT_RUNTIME
from outrider.core.errors import UsageError
from outrider.core.wording import command
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.arguments import confirmed
from outrider.frontends.cli.pipeline.printing import print_progress, print_reports, quoted
from outrider.frontends.cli.pipeline.traces import named_traces
from outrider.host.paths import Home
from outrider.pipeline import github_actions
from outrider.pipeline import platforms as pipeline_platforms
from outrider.pipeline.trace import report, store
from outrider.pipeline.trace import state as trace_state

if TYPE_CHECKING:
    from outrider.pipeline.job import Operator


_EXIT_CODES = {
    **dict.fromkeys(("failed", "malformed", "over_budget"), exit_codes.FAILED),
    "timeout": exit_codes.TIMED_OUT,
    **dict.fromkeys(("cancelled", "not_approved"), exit_codes.CANCELLED),
    **dict.fromkeys(("checks_failed", "refused"), exit_codes.REFUSED),
    **dict.fromkeys(("findings", "needs_detail"), exit_codes.NEEDS_A_PERSON),
}
_TASK_BYTES = 4 * limits.MARKDOWN_CHARS + 3  # In UTF-8, with a byte order mark.


def start(args: Namespace) -> int:
    """Begin a trace for each platform, and run its stages."""
    subject = _read_task() if args.subject == "-" else args.subject
    platforms = pipeline_platforms.named(args.platform) if args.flow == "ticket" else []
    traces = store.begin(
        Home.find(),
        args.flow,
        subject,
        args.repo,
        platforms,
        dry_run=args.dry_run,
        base=args.base,
        hints=args.hint,
        checks=args.check,
        runtime=args.runtime,
        sandbox=args.sandbox,
    )
    return _advance(args, traces)


def run_stage(args: Namespace) -> int:
    """Run one stage: of a new trace if a ticket is given, and otherwise of a stored one."""
    if args.subject is not None:
        if args.trace:
            raise UsageError("A TICKET starts a new trace, so it cannot go with --trace.", "Give either.")
        return start(args)
    has_new_trace_options = any((args.dry_run, args.check, args.hint, args.base, args.platform, args.sandbox))
    if has_new_trace_options or args.runtime != DEFAULT_RUNTIME:
        raise UsageError("A trace keeps the options that it began with.", "Give a TICKET for a new one.")
    return _advance(args, store.find(Home.find(), args.trace, args.repo))


def resume(args: Namespace) -> int:
    traces, _ = named_traces(args)
    return _advance(args, traces)


def _read_task() -> str:
    data = streams.read_input(_TASK_BYTES + 1)
    if len(data) > _TASK_BYTES:
        raise UsageError(
            f"The task is past the limit of {limits.MARKDOWN_CHARS:,} characters.",
            "Shorten it, or keep it in a file of the repository.",
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The task is not UTF-8 text.", "Save it as UTF-8.") from None


def _advance(args: Namespace, traces: list[str]) -> int:
    """Run each trace as far as it goes, print the reports, and return the exit code."""
    # Slow to load, and the commands that only report need none of them.
    from outrider.pipeline import runner
    from outrider.pipeline.trace import handover

    atexit.register(gc.freeze)  # Python then ends without a search of all those modules for garbage.
    home = Home.find()
    operator = _operator(args)
    reports = []
    seals = []
    unfinished = []
    for trace in traces:
        with runner.opened(home, trace, operator) as job:
            platform = job.request.platform
            print_progress(f"Trace {trace} for {platform}" if platform else f"Trace {trace}")
            try:
                runner.advance(job, args.only, args.name)
            except KeyboardInterrupt:
                print_progress(f"A run that has begun goes on. {_resume_hint(trace, args)}")
                raise
            if args.hand_over:
                seals.append(handover.write(job, args.hand_over))
            trace_report = report.describe(home, job.state)
            if args.hand_over:
                trace_report["seal"] = seals[-1]
            reports.append(trace_report)
            if job.state.outcome not in trace_state.SETTLED and job.resumable and not args.only:
                unfinished.append(trace)
    if seals:
        github_actions.set_output("seal", ",".join(seals))
        print_progress(f"Seal: {','.join(seals)}")
    print_reports(reports, as_json=args.json)
    for trace in unfinished:
        print_progress(_resume_hint(trace, args))
    return _exit_code(reports, args.name)


def _operator(args: Namespace) -> Operator:
    """Answer the pipeline's questions from the options, or else by asking at the terminal."""
    from outrider.pipeline.job import Operator

    def approves(question: str, preview: str) -> bool:
        if args.yes:
            return True
        output.print_note(quoted(preview))
        return confirmed(question)

    def trusts(question: str) -> bool:
        return args.trust_base or confirmed(question)

    return Operator(print_progress, approves, trusts, args.token_budget, args.again)


def _resume_hint(trace: str, args: Namespace) -> str:
    """Consent to the base's code lasts for one command, so the next must give it again."""
    flags = ["--trust-base"] if args.trust_base else []
    return f"Continue with: {command('pipeline', 'resume', trace, *flags)}"


def _exit_code(reports: list[report.Report], only_stage: str | None) -> int:
    """Choose the lowest code of any stage, so that an error comes before a finding.

    A trace that another command will go on with is no failure.
    """
    codes = []
    for trace_report in reports:
        for stage in trace_report["stages"]:
            counts = only_stage is None or stage["stage"] in ("prepare", only_stage)
            if counts and stage["outcome"] in _EXIT_CODES:
                codes.append(_EXIT_CODES[stage["outcome"]])
    return min(codes, default=exit_codes.OK)
