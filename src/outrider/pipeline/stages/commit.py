"""From an agent's edits to a commit that may be pushed: the rules, the checks, the repairs and the message."""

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
from outrider.pipeline.workspace.checks import FailedCheck

_FIX_ROUNDS = 2
_MOST_REWRITES = 2  # Of the work, by checks such as formatters.
_EXAMPLE_COMMITS = 10
_EXAMPLE_CHARS = 400
_REPAIR_PROMPT = (
    "Your change cannot be published yet. Mend the cause. Do not delete, skip or weaken a test or a check."
)
_WHERE_CHECKED = (
    "The checks ran on a fresh checkout of your change, which has none of your files that git ignores."
)
_SET_UP_CURE = "Install it in your checkout, or name it in `worktree_copy` or `setup`, then resume."


class _Work(NamedTuple):
    """An agent's change that has passed the rules of publishing."""

    tree: str
    commit: str  # Of the tree, on the start commit.
    paths: list[str]  # Those that it changes.


def collect_work(job: Job, agent: Agent, *, clean_up: bool) -> list[str]:
    """Have the agent's work pass the rules and the checks, keep its tree, and give the paths that changed.

    A failed check goes back to the agent. Work that the rules refuse does so only when the stage is resumed.
    """
    if not agent.patch():
        return []
    if clean_up:
        agent.turn("clean up", job.prompts.prompt("clean_up"))
    last_turn = agent.turns[-1]
    if last_turn.status == STARTED:
        agent.turn(last_turn.step, "Go on with the repair.")
    baseline = checks.ChecksBeforeChange(job)
    failed_tree = None
    step_prefix = f"repair {job.stage.resume_count}."
    while True:
        repairs = sum(turn.step.startswith(step_prefix) for turn in agent.completed_turns)
        try:
            work, failures = _run_checks(job, agent)
        except Unpublishable as error:
            if job.stage.resume_count == 0 or repairs:
                raise Halt("refused", error.cause) from None
            problem = job.fence(error.cause, "the reason", code=True)
        else:
            if not failures:
                _keep(job, work)
                return work.paths
            if lack := baseline.unable_to_start(failures):
                if any(failure.blocked for failure in failures):
                    raise Halt("checks_failed", f"Nothing is published. {lack}")
                raise Halt("checks_failed", f"{lack} Nothing is published. {_SET_UP_CURE}")
            if repairs >= _FIX_ROUNDS or work.tree == failed_tree:
                failing = baseline.described(failures)
                raise Halt("checks_failed", f"These checks fail, so nothing is published: {failing}")
            failed_tree = work.tree
            problem = _failures_for_prompt(job, failures)
        agent.turn(f"{step_prefix}{repairs + 1}", f"{_REPAIR_PROMPT}\n\n{problem}")


def _run_checks(job: Job, agent: Agent) -> tuple[_Work, list[FailedCheck]]:
    """Give the agent's work, and the checks that fail on it.

    What a check such as a formatter rewrites becomes part of the work, which is then checked again.
    """
    tree = job.bare_repo.tree_after(job.inputs.start_commit, agent.patch(), without=agent.support)
    work = _as_work(job, tree)
    for _ in range(_MOST_REWRITES + 1):
        if not work.paths:
            return work, []
        checked = checks.run(job, work.commit)
        if not checked.patch_by_check:
            return work, checked.failures
        earlier = work
        work = _as_work(job, job.bare_repo.tree_after(earlier.commit, checked.patch_by_check))
        rewritten = ", ".join(job.bare_repo.changed(earlier.commit, work.commit))
        job.note(f"The checks changed: {rewritten}")
    raise Halt(
        "checks_failed",
        f"The checks change {rewritten} each time, so they never pass on the files that would be published.",
    )


def _as_work(job: Job, tree: str) -> _Work:
    commit = on_start_commit(job, tree, "The agent's work")
    return _Work(tree, commit, _require_publishable(job, commit))


def _keep(job: Job, work: _Work) -> None:
    """Store work that has passed the checks as the trace's proposal, unless it changes nothing."""
    if not work.paths:
        return
    if not job.inputs.checks:
        job.note("No checks are set, so only the agent has tested this.")
    job.bare_repo.keep(work=work.commit)
    job.state.proposal.tree = work.tree
    job.state.proposal.checked = work.tree


def _require_publishable(job: Job, commit: str) -> list[str]:
    """Give the paths that the commit changes, or raise `Unpublishable`."""
    private = private_tickets.kept_out_of_code(job.state)
    return check_commit(job.bare_repo.path, commit, job.secrets, job.inputs.settings, private)


def _failures_for_prompt(job: Job, failures: list[FailedCheck]) -> str:
    parts = [_WHERE_CHECKED]
    for failure in failures:
        parts.append(job.fence(f"$ {failure.command}\n{failure.output}", "a failed check", code=True))
    return "\n\n".join(parts)


def checks_as_code(job: Job) -> list[str]:
    """Each check's command, as inline Markdown code."""
    commands = (" ".join(check.replace("`", "'").split()) for check in job.inputs.checks)
    return [f"`{command}`" for command in commands]


def examples_for_prompt(job: Job) -> str:
    """The base's newest commit messages, from which an agent learns how they are written here."""
    messages = job.bare_repo.messages(job.inputs.base_commit, _EXAMPLE_COMMITS)
    text = "\n----\n".join(message[:_EXAMPLE_CHARS] for message in messages)
    author = f"{job.inputs.settings.bot_name} <{job.inputs.settings.bot_email}>"
    return f"The commit's author is {author}.\n{job.fence(text, 'the newest commit messages', code=True)}"


def on_start_commit(job: Job, tree: str, message: str) -> str:
    """Commit `tree` as the bot, on the commit that the work builds on. The same call gives the same id."""
    inputs = job.inputs
    return job.bare_repo.commit(tree, inputs.start_commit, message, inputs.settings, job.request.since)


def make(job: Job, tree: str, subject: str, body: str, ticket: Address | None) -> str:
    """Make the commit that will be published, or raise `Unpublishable` if it breaks a rule."""
    trailers = [f"Refs: {ticket.reference}"] if ticket else []
    trailers.append(f"Outrider-Trace: {job.trace}")
    message = conventions.commit_message(job.title(subject), job.plain(body), trailers)
    commit = on_start_commit(job, tree, message)
    _require_publishable(job, commit)
    return commit


def preview(job: Job, head: str) -> str:
    """Our commit's message and diff, for the person who approves it."""
    (message,) = job.bare_repo.messages(head, 1)
    diff = job.bare_repo.diff(job.inputs.start_commit, head)
    return f"Commit:\n{message}\n\n{spelled_out(diff)}"


def push(job: Job, head: str, branch: str) -> str:
    """Push, and give the commit on the branch: `head`, or the same change as an earlier try pushed it."""
    folder = job.bare_repo.path
    try:
        job.remote.push(folder, head, branch)
    except ForgeError:
        tip = job.remote.tip(folder, branch)
        if tip and job.bare_repo.is_same_change(head, job.remote.fetch(folder, f"refs/heads/{branch}")):
            return tip
        raise
    return head
