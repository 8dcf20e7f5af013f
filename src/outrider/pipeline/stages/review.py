"""The stages of `pipeline review`: have an agent review a pull request, test its suggestions, and post it."""

import re

from outrider.core.errors import UsageError
from outrider.core.wording import count, one_line
from outrider.pipeline.agent import Agent
from outrider.pipeline.answer_formats import Deletion, Remark, Review
from outrider.pipeline.forge.types import Finding
from outrider.pipeline.job import Ending, Halt, Job
from outrider.pipeline.sanitize.markdown import code_block
from outrider.pipeline.stages import commit
from outrider.pipeline.workspace import checks, preparation

CHANGES_REQUESTED = "## Changes requested"
DELETIONS = "### Recommended deletions"

_GRAVEST_FIRST = ("high", "medium", "low")
_HEADINGS = {"approve": "Looks good", "comment": "Comments", "request_changes": "Changes requested"}


def review(job: Job) -> Ending:
    """Have an agent review the pull request, and run the checks on each suggestion that may go inline."""
    inputs = job.inputs
    diff = job.bare_repo.diff(f"{inputs.base_commit}...{inputs.start_commit}")
    if not diff:
        return "no_change", "The pull request changes nothing."
    agent = Agent(job, diff=diff)
    material = [thread.text for thread in inputs.open_threads if thread.text]
    if material:
        material.insert(0, "These threads are open already:")
    answer = agent.ask(agent.opening(*material), Review)
    for remark in answer.findings:
        remark.path = agent.relative(remark.path)
    for deletion in answer.deletions:
        deletion.path = agent.relative(deletion.path)
    answer.findings.sort(key=lambda remark: _GRAVEST_FIRST.index(remark.severity))

    preparation.close_all(job, job.name)  # The agent's files can then serve the first suggestion's test.
    baseline = checks.ChecksBeforeChange(job)
    tested = []
    for index, remark in enumerate(answer.findings[: inputs.settings.max_inline_comments]):
        if _test_suggestion(job, remark, baseline):
            tested.append(index)
    job.state.proposal.tested = tested
    job.state.proposal.review = answer
    return "done", f"{_HEADINGS[answer.verdict]}, with {count(len(answer.findings), 'finding')}."


def _test_suggestion(job: Job, remark: Remark, baseline: checks.ChecksBeforeChange) -> bool:
    """Whether the checks pass with this suggestion alone applied. One that fails them is taken out.

    A fork's code is never run.
    """
    inputs = job.inputs
    assert inputs.pull
    if remark.suggestion is None or remark.side != "RIGHT" or inputs.pull.fork or not inputs.checks:
        return False
    content = _with_suggestion(job.bare_repo.read(inputs.start_commit, remark.path) or b"", remark)
    if content is None:
        return False
    tree = job.bare_repo.tree_with(inputs.start_commit, remark.path, content)
    try:
        checked = checks.run(job, commit.on_start_commit(job, tree, "A suggestion"))
    except Halt as halt:
        _, reason = halt.ending
        job.note(f"Suggestions are not tested. {reason}")
        return False
    if checked.failures:
        if lack := baseline.unable_to_start(checked.failures):
            job.note(f"Suggestions are not tested. {lack}")
        else:
            failed = checked.failures[0].command
            job.note(f"The suggestion at {remark.path}:{remark.line} is not offered: it fails {failed}")
            remark.suggestion = None
    return checked.passed


def _with_suggestion(content: bytes, remark: Remark) -> bytes | None:
    """The file with the suggested code in place of the remark's lines. None if it has no such lines."""
    lines = re.findall(rb"[^\n]*\n|[^\n]+", content)
    first = remark.start_line or remark.line
    if not first <= remark.line <= len(lines):
        return None
    ending = b"\r\n" if lines[first - 1].endswith(b"\r\n") else b"\n"
    lines[first - 1 : remark.line] = [line.encode() + ending for line in _suggested_code(remark).split("\n")]
    return b"".join(lines)


def post_review(job: Job) -> Ending:
    """Post the review, or bring our earlier one up to date."""
    inputs = job.inputs
    pull = inputs.pull
    assert pull
    answer = job.state.proposal.review
    if answer is None:
        raise UsageError("There is no review to post.", "Run the review stage first.")
    findings = [
        _finding(job, remark, is_tested=index in job.state.proposal.tested)
        for index, remark in enumerate(answer.findings)
    ]
    summary = _summary(job, answer)
    preview = [f"Review of #{pull.number}", summary]
    preview += [f"{finding.path}:{finding.line}\n{finding.text}" for finding in findings]
    job.clear_to_publish("\n\n".join(preview))

    url, plan = job.forge.publish_review(
        pull.number, inputs.start_commit, summary, findings, inputs.settings.max_inline_comments
    )
    published = job.state.published
    published.pull = pull.number
    published.url = pull.url
    published.commit = inputs.start_commit
    counts = (
        f"{len(plan.inline)} inline, {len(plan.in_summary)} in the summary, {len(plan.repeated)} said before"
    )
    detail = f"{_HEADINGS[answer.verdict]}: {counts}. {url}"
    if answer.verdict == "request_changes" or findings or answer.deletions:
        return "findings", detail
    return "done", detail


def _suggested_code(remark: Remark) -> str:
    return (remark.suggestion or "").replace("\r\n", "\n").removesuffix("\n")


def _finding(job: Job, remark: Remark, *, is_tested: bool) -> Finding:
    """The agent's remark, made fit to publish."""
    # Only a suggestion that we tested may get the forge's button that applies it.
    text = re.sub(r"(?i)(```|~~~)[ \t]*suggestion", r"\1", remark.body)
    body = job.prose(f"**{remark.severity.capitalize()}:** {text}")
    suggestion = ""
    if remark.suggestion is not None:
        code = _suggested_code(remark)
        # Code from which a secret or a quotation is taken out is no longer the code that was tested.
        if is_tested and code in job.prose(code_block(code)):
            passed = ", ".join(commit.checks_as_code(job))
            suggestion = f"The checks pass with this ({passed}):\n\n{code_block(code, 'suggestion')}"
        else:
            suggestion = f"Not tested:\n\n{code_block(code)}"
        # A fence that the body leaves open would turn the suggestion's code into prose.
        suggestion = job.prose(f"{body}\n\n{suggestion}").removeprefix(body).strip()
    path = job.redactor.text(remark.path)
    return Finding(path, remark.line, body, remark.side, remark.start_line, suggestion)


def _summary(job: Job, answer: Review) -> str:
    parts = [f"## {_HEADINGS[answer.verdict]}", f"Reviewed at {job.inputs.start_commit}.", answer.summary]
    existing = set(job.bare_repo.paths(job.inputs.start_commit)) if answer.deletions else set()
    deletions = [deletion for deletion in answer.deletions if deletion.path in existing]
    if deletions:
        parts += [DELETIONS, "\n".join(map(_list_item, deletions))]
    if len(deletions) < len(answer.deletions):
        job.note("A recommended deletion names no file of the pull request, and is left out.")
    return job.prose("\n\n".join(parts))


def _list_item(deletion: Deletion) -> str:
    path = one_line(deletion.path.replace("`", "'"), 300)
    return f"- `{path}`: {one_line(deletion.reason, 500)}"
