"""Taking a trace through its stages."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from outrider.core.errors import DeadEnd, ForgeUnavailable, OutriderError, Unpublishable, UsageError
from outrider.core.wording import one_line
from outrider.host.paths import Home
from outrider.pipeline.agent import Lost
from outrider.pipeline.job import Ending, Halt, Job, Operator
from outrider.pipeline.stages import fix, prepare, review, ticket_to_pr
from outrider.pipeline.trace import report
from outrider.pipeline.trace import state as trace_state
from outrider.pipeline.trace.state import SETTLED, Side, side_of
from outrider.pipeline.trace.store import locked, require_guard_or_waiver
from outrider.pipeline.workspace import cache, preparation

_STAGES: dict[str, Callable[[Job], Ending]] = {
    stage.__name__: stage
    for stage in (
        prepare.prepare,
        *(
            ticket_to_pr.triage,
            ticket_to_pr.create_issue_draft,
            ticket_to_pr.create_issue,
            ticket_to_pr.create_spec,
        ),
        *(
            ticket_to_pr.implement,
            ticket_to_pr.create_pr_draft,
            ticket_to_pr.create_pr,
            ticket_to_pr.post_questions,
        ),
        *(review.review, review.post_review, fix.triage_threads, fix.fix, fix.push_fix),
    )
}
_FINAL_OUTCOMES = ("no_change", "needs_detail")  # After these there is nothing to do.
_NO_FAULT = ("pending", "running", "not_approved")  # Going on from these is no new attempt.


@contextmanager
def opened(home: Home, trace: str, operator: Operator) -> Iterator[Job]:
    """Hold a trace for one command. Its clones are removed afterwards if it has ended."""
    with locked(home, trace) as folder:
        job = Job(home, trace_state.load(folder), operator)
        with job.client, job.background:
            yield job
        if job.state.outcome in SETTLED:
            cache.throw_away(
                home, os.path.join(folder, "clones"), os.path.join(folder, trace_state.BARE_REPO)
            )
        cache.expire(home)


def advance(job: Job, only: Side | None = None, stage: str | None = None) -> None:
    """Run the stages that are not settled, or one side's, or one alone, until any does not end well."""
    stages = job.state.stages
    if stage and stage not in stages:
        raise UsageError(f"A {job.request.flow} trace has no stage {stage}.", f"It has: {', '.join(stages)}.")
    if only == "publish":
        try:
            _require_proposal(job)
        except UsageError:
            if job.request.flow == "fix" and job.state.inputs:
                fix.add_metadata_after_failure(job)
            raise

    def is_wanted(name: str) -> bool:
        return (not only or side_of(name) == only) and (not stage or name in ("prepare", stage))

    while name := next(filter(is_wanted, _waiting(job)), None):
        if name != "prepare" and job.state.inputs is None:
            raise UsageError("The trace is not prepared.", "Resume it with --only prepare first.")
        if _run(job, name) not in SETTLED:
            if job.request.flow == "fix" and side_of(name) == "agent" and not only:
                fix.add_metadata_after_failure(job)
            return


def previews(job: Job) -> dict[str, str]:
    """What each stage that waits to publish would publish. Nothing is stored."""
    _require_proposal(job)
    job.request.dry_run = True
    waiting = _waiting(job)
    for name in waiting:
        job.name = name
        with suppress(Halt):
            _STAGES[name](job)
    return {name: job.state.stages[name].preview for name in waiting if job.state.stages[name].preview}


def _waiting(job: Job) -> list[str]:
    return [name for name, stage in job.state.stages.items() if stage.outcome not in SETTLED]


def _require_proposal(job: Job) -> None:
    if early := [name for name in _waiting(job) if side_of(name) != "publish"]:
        raise UsageError(f"There is nothing to publish, since {early[0]} has not ended well.", "Resume it.")


def _run(job: Job, name: str) -> str:
    """Run one stage, store how it ended, and return its outcome."""
    if side_of(name) == "agent":
        require_guard_or_waiver(job.request)
    job.name = name
    stage = job.stage
    began = time.monotonic()
    if stage.outcome not in _NO_FAULT:
        stage.resume_count += 1
    stage.outcome = "running"
    stage.detail = ""
    job.save()
    job.operator.show(f"{name} ...")
    try:
        outcome, detail = _ending(job)
    finally:
        stage.elapsed_s += time.monotonic() - began
    stage.outcome = outcome
    stage.detail = job.redactor.text(detail)
    if outcome in _FINAL_OUTCOMES:
        _skip_stages_after(job, name)
    if outcome == "needs_detail" and job.inputs.ticket:
        job.state.stages[trace_state.POST_QUESTIONS] = trace_state.Stage()
    job.save()
    job.operator.show(f"{name}: {outcome}. {one_line(report.stage_texts(job.state, name)['detail'], 2000)}")
    if outcome in SETTLED and side_of(name) == "agent":
        preparation.close_all(job, name)
        job.save()
    return outcome


def _skip_stages_after(job: Job, name: str) -> None:
    names = list(job.state.stages)
    for later in names[names.index(name) + 1 :]:
        stage = job.state.stages[later]
        if stage.outcome == "pending":
            stage.outcome = "skipped"


def _ending(job: Job) -> Ending:
    """Run the current stage, and turn each expected failure into an outcome."""
    while True:
        try:
            return _STAGES[job.name](job)
        except Lost:
            job.note("The agent's conversation or clone is gone, so a new agent starts the stage again.")
            job.stage.agent_number += 1
        except Halt as halt:
            return halt.ending
        except Unpublishable as error:
            return "refused", str(error)
        except OutriderError as error:
            if job.name == "prepare" and not isinstance(error, ForgeUnavailable):
                # Nothing was paid for, and resuming would not help.
                for other in trace_state.readable(job.home):
                    if other.request.key == job.request.key and other.inputs is None:
                        shutil.rmtree(trace_state.folder_of(job.home, other.trace), ignore_errors=True)
                raise
            job.resumable = not isinstance(error, DeadEnd)
            return "failed", str(error)
        except OSError as error:
            return "failed", f"{error.filename or 'A read or write failed'}: {error.strerror}."
