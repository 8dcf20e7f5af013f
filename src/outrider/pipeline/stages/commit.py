"""From an agent's edits to a commit that may be pushed."""

from typing import NamedTuple

from outrider.core.errors import ForgeError, Unpublishable
from outrider.pipeline import conventions
from outrider.pipeline.agent import STARTED, Agent
from outrider.pipeline.forge.types import Address
from outrider.pipeline.job import Halt, Job
from outrider.pipeline.sanitize import private_tickets
from outrider.pipeline.sanitize.commit_rules import check_commit
from outrider.pipeline.sanitize.inbound import spelled_out
from outrider.pipeline.workspace import checks
from outrider.pipeline.workspace.checks import Failure

_FIX_ROUNDS = 2
_MOST_REWRITES = 2
_EXAMPLE_COMMITS = 10
_EXAMPLE_CHARS = 400
_MEND = (
    "Your change cannot be published yet. Mend the cause. Do not delete, skip or weaken a test or a check."
)
_WHERE_CHECKED = (
    "The checks ran on a fresh checkout of your change, which has none of your files that git ignores."
)
_SET_UP_CURE = "Install it in your checkout, or name it in `worktree_copy` or `setup`, then resume."


class _Work(NamedTuple):
    tree: str
    commit: str  # Of the tree, on the pinned commit.
    paths: list[str]  # Those that it changes.


def gather(job: Job, agent: Agent, *, clean_up: bool) -> list[str]:
    """Have the agent's work pass the rules and the checks, keep its tree, and give the paths that changed.

    A failed check goes back to the agent. Refused work does only when the stage is resumed.
    """
    if not agent.patch():
        return []
    if clean_up:
        agent.turn("clean up", job.prompts.prompt("clean_up"))
    if (last := agent.turns[-1]).status == STARTED:
        agent.turn(last.step, "Go on with the repair.")
    baseline, failed_tree = checks.Baseline(job), None
    while True:
        repairs = sum(
            turn.step.startswith(f"repair {job.stage.resume_count}.") for turn in agent.completed_turns
        )
        try:
            work, failures = _checked(job, agent)
        except Unpublishable as error:
            if job.stage.resume_count == 0 or repairs:
                raise Halt("refused", error.cause) from None
            complaint = job.fence(error.cause, "the reason", code=True)
        else:
            if not failures:
                return _keep(job, work)
            if lack := baseline.unable_to_start(failures):
                raise Halt("checks_failed", f"{lack} Nothing is published. {_SET_UP_CURE}")
            if repairs >= _FIX_ROUNDS or work.tree == failed_tree:
                said = baseline.described(failures)
                raise Halt("checks_failed", f"These checks fail, so nothing is published: {said}")
            failed_tree, complaint = work.tree, _complaint(job, failures)
        agent.turn(f"repair {job.stage.resume_count}.{repairs + 1}", f"{_MEND}\n\n{complaint}")


def _checked(job: Job, agent: Agent) -> tuple[_Work, list[Failure]]:
    """The agent's work, and the checks that fail on it.

    What a check such as a formatter rewrites becomes part of the work, which is then checked again.
    """
    work = _vetted(
        job, job.bare_repo.tree_after(job.inputs.start_commit, agent.patch(), without=agent.support)
    )
    for _ in range(_MOST_REWRITES + 1):
        if not work.paths:
            return work, []
        checked = checks.run(job, work.commit)
        if not checked.rewrote:
            return work, checked.failures
        earlier, work = work, _vetted(job, job.bare_repo.tree_after(work.commit, checked.rewrote))
        rewritten = ", ".join(job.bare_repo.changed(earlier.commit, work.commit))
        job.note(f"The checks changed: {rewritten}")
    raise Halt(
        "checks_failed",
        f"The checks change {rewritten} each time, so they never pass on the files that would be published.",
    )


def _vetted(job: Job, tree: str) -> _Work:
    made = job.bare_repo.commit(
        tree, job.inputs.start_commit, "The agent's work", job.inputs.settings, job.request.since
    )
    return _Work(tree, made, _check(job, made))


def _keep(job: Job, work: _Work) -> list[str]:
    if work.paths:
        if not job.inputs.checks:
            job.note("No checks are set, so only the agent has tested this.")
        job.bare_repo.keep(work=work.commit)
        job.state.proposal.tree = job.state.proposal.checked = work.tree
    return work.paths


def _check(job: Job, commit: str) -> list[str]:
    private = private_tickets.kept_out_of_code(job.state)
    return check_commit(job.bare_repo.path, commit, job.secrets, job.inputs.settings, private)


def _complaint(job: Job, failures: list[Failure]) -> str:
    outputs = (
        job.fence(f"$ {each.command}\n{each.output}", "a failed check", code=True) for each in failures
    )
    return "\n\n".join([_WHERE_CHECKED, *outputs])


def checks_as_code(job: Job) -> list[str]:
    """Each check's command, as inline Markdown code."""
    commands = (" ".join(check.replace("`", "'").split()) for check in job.inputs.checks)
    return [f"`{command}`" for command in commands]


def commit_examples(job: Job) -> str:
    """For a prompt: how this repository's commits are written."""
    messages = job.bare_repo.messages(job.inputs.base_commit, _EXAMPLE_COMMITS)
    text = "\n----\n".join(message[:_EXAMPLE_CHARS] for message in messages)
    author = f"{job.inputs.settings.bot_name} <{job.inputs.settings.bot_email}>"
    return f"The commit's author is {author}.\n{job.fence(text, 'the newest commit messages', code=True)}"


def commit(job: Job, tree: str, subject: str, body: str, ticket: Address | None) -> str:
    """The bot's commit of `tree` on the pinned one, once it has passed the rules of publishing."""
    trailers = [f"Refs: {ticket.reference}"] if ticket else []
    trailers.append(f"Outrider-Trace: {job.trace}")
    message = conventions.commit_message(job.title(subject), job.plain(body), trailers)
    made = job.bare_repo.commit(
        tree, job.inputs.start_commit, message, job.inputs.settings, job.request.since
    )
    _check(job, made)
    return made


def shown(job: Job, head: str) -> str:
    """Our commit, for the person who approves it."""
    (message,) = job.bare_repo.messages(head, 1)
    return f"Commit:\n{message}\n\n{spelled_out(job.bare_repo.diff(job.inputs.start_commit, head))}"


def push(job: Job, head: str, branch: str) -> str:
    """Gives the commit on the branch: `head`, or the same change as an earlier try worded and pushed it."""
    try:
        job.remote.push(job.bare_repo.path, head, branch)
    except ForgeError:
        tip = job.remote.tip(job.bare_repo.path, branch)
        if tip and job.bare_repo.is_same_change(
            head, job.remote.fetch(job.bare_repo.path, f"refs/heads/{branch}")
        ):
            return tip
        raise
    return head
