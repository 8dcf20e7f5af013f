"""The reply that each open thread gets from `pipeline fix`, and the outcome that the report gives for it."""

from typing import NamedTuple

from outrider.core.errors import ForgeError, ForgeUnavailable
from outrider.pipeline.answer_formats import Choice, Fix
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Job
from outrider.pipeline.trace.state import OpenThread

_FIXED_AND_RESOLVED = "fixed and resolved"
_FIXED_OUTSIDE_A_THREAD = "fixed, with a reply"
_PARTLY_FIXED = "partly fixed, and left open"
_OUTCOME_OF_ACTION = {
    "answer": "left open: answered",
    "decline": "left open: declined, with a reply",
    "ask": "left open: asked a question",
    "nothing": "left open: asks for no change",
}
_PULLS_TEXT = "the pull request's text"
_NO_CHANGE = "No change was made for this."


class ThreadAnswer(NamedTuple):
    thread: OpenThread
    outcome: str
    reply: str = ""  # Fit to publish. Empty if nothing is posted.


class _RealChanges(NamedTuple):
    """What has changed according to git and the forge, whatever the agent claims."""

    head: str
    paths: set[str]
    is_reworded: bool


def compose(job: Job, head: str, *, is_reworded: bool) -> list[ThreadAnswer]:
    """An answer for each open thread, in their order, given that `head` is the pull request's new head."""
    proposal = job.state.proposal
    changes = _RealChanges(head, set(job.bare_repo.changed(job.inputs.start_commit, head)), is_reworded)
    choices = proposal.thread_choices()
    fixes = {fix.thread: fix for fix in proposal.fixes.threads} if proposal.fixes else {}
    answers = []
    for number, thread in enumerate(job.inputs.open_threads, 1):
        choice = choices.get(number)
        if thread.set_aside:
            answers.append(ThreadAnswer(thread, thread.set_aside))
        elif choice and choice.action != "fix":
            answers.append(_answer_without_a_change(job, thread, choice))
        else:
            fix = fixes.get(number) or Fix(number, files=[])
            answers.append(_answer_after_a_fix(job, thread, fix, changes))
    return answers


def _answer_without_a_change(job: Job, thread: OpenThread, choice: Choice) -> ThreadAnswer:
    if choice.action == "nothing" and thread.is_remark and not thread.blocking:
        return ThreadAnswer(thread, "needs no answer")
    reply = choice.reply if choice.action == "answer" else f"{_NO_CHANGE}\n\n{choice.reply}"
    return ThreadAnswer(thread, _OUTCOME_OF_ACTION[choice.action], job.prose(reply))


def _answer_after_a_fix(job: Job, thread: OpenThread, fix: Fix, changes: _RealChanges) -> ThreadAnswer:
    """A thread counts as fixed only if the agent met all of it, and all that it names has really changed."""
    fixed_in = [changes.head] if changes.paths.intersection(fix.files) else []
    untouched = [f"`{path}`" for path in fix.files if path not in changes.paths]
    if fix.reworded and changes.is_reworded:
        fixed_in.append(_PULLS_TEXT)
    elif fix.reworded:
        untouched.append(_PULLS_TEXT)

    if fix.met == "not" or not fixed_in:
        # The words of a claim that nothing bears out are not passed on.
        reason = "" if untouched else fix.reply
        return ThreadAnswer(thread, "left open: not fixed", job.prose(f"{_NO_CHANGE}\n\n{reason}"))
    where = " and in ".join(fixed_in)
    if fix.met == "wholly" and not untouched:
        outcome = _FIXED_OUTSIDE_A_THREAD if thread.is_remark else _FIXED_AND_RESOLVED
        return ThreadAnswer(thread, outcome, job.prose(f"Fixed in {where}.\n\n{fix.reply}"))
    lacking = f" No change was made to {', '.join(untouched)}." if untouched else ""
    return ThreadAnswer(thread, _PARTLY_FIXED, job.prose(f"Partly fixed in {where}.{lacking}\n\n{fix.reply}"))


def post(job: Job, pull: Pull, answer: ThreadAnswer) -> str:
    """Post the reply, and resolve the thread if it is fixed. Gives the outcome as it turned out."""
    thread = answer.thread
    try:
        if answer.reply and thread.is_remark:
            body = f"In reply to the [{thread.path}]({thread.url}):\n\n{answer.reply}"
            job.forge.comment(pull.number, body, key=thread.id)
        elif answer.reply:
            job.forge.reply_in_thread(thread.id, answer.reply, key=f"fix {job.trace}")
        if answer.outcome == _FIXED_AND_RESOLVED and not job.forge.resolve_thread(thread.id):
            return "fixed, but left open: the token may not resolve threads"
    except ForgeUnavailable:
        raise
    except ForgeError as error:
        if answer.outcome.startswith("fixed"):
            return f"fixed, but left open: {error.cause}"
        return f"left open: {error.cause}"
    return answer.outcome
