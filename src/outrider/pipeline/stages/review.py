"""Reviewing a pull request."""

import re

from outrider.core.errors import UsageError
from outrider.core.wording import count, one_line
from outrider.pipeline import answer_formats
from outrider.pipeline.agent import Agent
from outrider.pipeline.forge.types import Finding
from outrider.pipeline.job import Ending, Halt, Job
from outrider.pipeline.sanitize.markdown import code_block
from outrider.pipeline.stages import commit
from outrider.pipeline.workspace import checks, preparation

CHANGES_REQUESTED = "## Changes requested"
DELETIONS = "### Recommended deletions"

_GRAVITY = ("high", "medium", "low")
_VERDICTS = {"approve": "Looks good", "comment": "Comments", "request_changes": "Changes requested"}


def review(job: Job) -> Ending:
    inputs, proposal = job.inputs, job.state.proposal
    if not (diff := job.bare_repo.diff(f"{inputs.base_commit}...{inputs.start_commit}")):
        return "no_change", "The pull request changes nothing."
    agent = Agent(job, diff=diff)
    raised = [topic.text for topic in inputs.open_threads if topic.text]
    found = agent.ask(
        agent.opening(*(["These threads are open already:", *raised] if raised else [])),
        answer_formats.Review,
    )
    for remark in found.findings:
        remark.path = agent.relative(remark.path)
    for deletion in found.deletions:
        deletion.path = agent.relative(deletion.path)
    found.findings.sort(key=lambda remark: _GRAVITY.index(remark.severity))
    preparation.close_all(job, job.name)  # Its files serve the first trial of a suggestion.
    inline = enumerate(found.findings[: inputs.settings.max_inline_comments])
    baseline = checks.Baseline(job)
    proposal.tested = [number for number, remark in inline if _passes(job, remark, baseline)]
    proposal.review = found
    return "done", f"{_VERDICTS[found.verdict]}, with {count(len(found.findings), 'finding')}."


def _passes(job: Job, remark: answer_formats.Remark, baseline: checks.Baseline) -> bool:
    """Whether the checks pass with this suggestion alone applied. A fork's code is never run."""
    inputs, first = job.inputs, remark.start_line or remark.line
    assert inputs.pull
    if remark.suggestion is None or remark.side != "RIGHT" or inputs.pull.fork or not inputs.checks:
        return False
    lines = re.findall(rb"[^\n]*\n|[^\n]+", job.bare_repo.read(inputs.start_commit, remark.path) or b"")
    if not first <= remark.line <= len(lines):
        return False
    code, end = _code(remark), b"\r\n" if lines[first - 1].endswith(b"\r\n") else b"\n"
    lines[first - 1 : remark.line] = [line.encode() + end for line in code.split("\n")]
    tree = job.bare_repo.tree_with(inputs.start_commit, remark.path, b"".join(lines))
    commit = job.bare_repo.commit(
        tree, inputs.start_commit, "A suggestion", inputs.settings, job.request.since
    )
    try:
        checked = checks.run(job, commit)
    except Halt as halt:
        job.note(f"Suggestions are not tested. {halt.ending[1]}")
        return False
    if checked.failures and (lack := baseline.unable_to_start(checked.failures)):
        job.note(f"Suggestions are not tested. {lack}")
    elif checked.failures:
        failed = checked.failures[0].command
        job.note(f"The suggestion at {remark.path}:{remark.line} is not offered: it fails {failed}")
        remark.suggestion = None
    return checked.passed


def post_review(job: Job) -> Ending:
    inputs, proposal, published = job.inputs, job.state.proposal, job.state.published
    assert inputs.pull
    if (found := proposal.review) is None:
        raise UsageError("There is no review to post.", "Run the review stage first.")
    findings = [_finding(job, remark, n in proposal.tested) for n, remark in enumerate(found.findings)]
    summary, number, most = _summary(job, found), inputs.pull.number, inputs.settings.max_inline_comments
    listed = (f"{finding.path}:{finding.line}\n{finding.text}" for finding in findings)
    job.clear_to_publish("\n\n".join((f"Review of #{number}", summary, *listed)))
    url, plan = job.forge.publish_review(number, inputs.start_commit, summary, findings, most)
    published.pull, published.url, published.commit = number, inputs.pull.url, inputs.start_commit
    counts = (
        f"{len(plan.inline)} inline, {len(plan.in_summary)} in the summary, {len(plan.repeated)} said before"
    )
    clean = found.verdict != "request_changes" and not findings and not found.deletions
    return "done" if clean else "findings", f"{_VERDICTS[found.verdict]}: {counts}. {url}"


def _code(remark: answer_formats.Remark) -> str:
    return (remark.suggestion or "").replace("\r\n", "\n").removesuffix("\n")


def _finding(job: Job, remark: answer_formats.Remark, tested: bool) -> Finding:
    # Only a suggestion that we tested may get GitHub's button.
    said = re.sub(r"(?i)(```|~~~)[ \t]*suggestion", r"\1", remark.body)
    body, suggestion = job.prose(f"**{remark.severity.capitalize()}:** {said}"), ""
    if remark.suggestion is not None:
        code = _code(remark)
        # Code from which a secret or a quotation is taken out is no longer the code that was tested.
        if tested and code in job.prose(code_block(code)):
            passed = ", ".join(commit.checks_as_code(job))
            suggestion = f"The checks pass with this ({passed}):\n\n{code_block(code, 'suggestion')}"
        else:
            suggestion = f"Not tested:\n\n{code_block(code)}"
        # A fence that the body leaves open would turn the suggestion's code into prose.
        suggestion = job.prose(f"{body}\n\n{suggestion}").removeprefix(body).strip()
    path = job.redactor.text(remark.path)
    return Finding(path, remark.line, body, remark.side, remark.start_line, suggestion)


def _summary(job: Job, found: answer_formats.Review) -> str:
    parts = [f"## {_VERDICTS[found.verdict]}", f"Reviewed at {job.inputs.start_commit}.", found.summary]
    present = {*job.bare_repo.paths(job.inputs.start_commit)} if found.deletions else set()
    if deletions := [each for each in found.deletions if each.path in present]:
        items = (
            f"- `{one_line(d.path.replace('`', chr(39)), 300)}`: {one_line(d.reason, 500)}" for d in deletions
        )
        parts += [DELETIONS, "\n".join(items)]
    if len(deletions) < len(found.deletions):
        job.note("A recommended deletion names no file of the pull request, and is left out.")
    return job.prose("\n\n".join(parts))
