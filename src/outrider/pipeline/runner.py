"""Taking a trace through its stages."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from outrider.core.errors import DeadEnd, ForgeUnavailable, OutriderError, Unpublishable, UsageError
from outrider.core.wording import one_line
from outrider.host.interpreter import own_environment
from outrider.host.paths import Home
from outrider.pipeline import state as states
from outrider.pipeline.agent import Lost
from outrider.pipeline.job import Ending, Halt, Job, Person
from outrider.pipeline.stages import fix, prepare, review, ticket
from outrider.pipeline.state import SETTLED, Side, side_of
from outrider.pipeline.traces import held, require_gated

_STAGES: dict[str, Callable[[Job], Ending]] = {
    stage.__name__: stage
    for stage in (
        prepare.prepare,
        *(ticket.triage, ticket.create_issue_draft, ticket.create_issue, ticket.create_spec),
        *(ticket.implement, ticket.create_pr_draft, ticket.create_pr),
        *(review.review, review.post_review, fix.triage_threads, fix.fix, fix.push_fix),
    )
}
_LAST_WORDS = ("no_change", "needs_detail")  # After these there is nothing to do.
_NO_FAULT = ("pending", "running", "not_approved")
_CLEARING_S = 1


@contextmanager
def opened(home: Home, trace: str, person: Person) -> Iterator[Job]:
    with held(home, trace) as folder:
        job = Job(home, states.load(folder), person)
        with job.client:
            yield job
        if job.state.outcome in SETTLED:
            _clear_away(os.path.join(folder, "clones"), os.path.join(folder, states.VAULT))


def _clear_away(*folders: str) -> None:
    """A large checkout takes long to remove, and nobody needs to wait for that."""
    nowhere, command = subprocess.DEVNULL, ["rm", "-rf", *folders]
    removing = subprocess.Popen(command, stdout=nowhere, stderr=nowhere, env=own_environment())
    with suppress(subprocess.TimeoutExpired):
        removing.wait(_CLEARING_S)


def advance(job: Job, only: Side | None = None, stage: str | None = None) -> None:
    """Run the stages that are not settled, or one side's, or one alone, until any does not end well."""
    stages = job.state.stages
    if stage and stage not in stages:
        raise UsageError(f"A {job.request.flow} trace has no stage {stage}.", f"It has: {', '.join(stages)}.")
    waiting = [name for name, each in stages.items() if each.outcome not in SETTLED]
    if only == "publish" and (early := [name for name in waiting if side_of(name) != "publish"]):
        if job.request.flow == "fix" and job.state.brief:
            fix.tidy_alone(job)
        raise UsageError(f"There is nothing to publish, since {early[0]} has not ended well.", "Resume it.")
    for name in waiting:
        if (only and side_of(name) != only) or (stage and name not in ("prepare", stage)):
            continue
        if name != "prepare" and job.state.brief is None:
            raise UsageError("The trace is not prepared.", "Resume it with --only prepare first.")
        if stages[name].outcome not in SETTLED and _run(job, name) not in SETTLED:
            if job.request.flow == "fix" and side_of(name) == "agent" and not only:
                fix.tidy_alone(job)
            return


def _run(job: Job, name: str) -> str:
    if side_of(name) == "agent":
        require_gated(job.request)
    job.name, stage, began = name, job.state.stages[name], time.monotonic()
    stage.go += stage.outcome not in _NO_FAULT
    stage.outcome, stage.detail = "running", ""
    job.save()
    job.person.tell(f"{name} ...")
    try:
        outcome, detail = _ending(job)
    finally:
        stage.elapsed_s += time.monotonic() - began
    stage.outcome, stage.detail = outcome, job.redactor.text(detail)
    if outcome in _LAST_WORDS:
        names = list(job.state.stages)
        for later in (job.state.stages[each] for each in names[names.index(name) + 1 :]):
            later.outcome = "skipped" if later.outcome == "pending" else later.outcome
    job.save()
    job.person.tell(f"{name}: {outcome}. {one_line(stage.detail, 2000)}")
    if outcome in SETTLED and side_of(name) == "agent":
        job.recycle_clone()
        _clear_away(os.path.join(job.folder, "clones", name))
    return outcome


def _ending(job: Job) -> Ending:
    while True:
        try:
            return _STAGES[job.name](job)
        except Lost:
            job.note("The agent's conversation or clone is gone, so a new agent starts the stage again.")
            job.stage.agent += 1
        except Halt as halt:
            return halt.ending
        except Unpublishable as error:
            return "refused", str(error)
        except OutriderError as error:
            if job.name == "prepare" and not isinstance(error, ForgeUnavailable):
                # Nothing was paid for, and resuming would not help.
                for each in states.readable(job.home):
                    if each.request.key == job.request.key and each.brief is None:
                        shutil.rmtree(states.folder_of(job.home, each.trace), ignore_errors=True)
                raise
            job.resumable = not isinstance(error, DeadEnd)
            return "failed", str(error)
        except OSError as error:
            return "failed", f"{error.filename or 'A read or write failed'}: {error.strerror}."
