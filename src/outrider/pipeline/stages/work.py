"""From an agent's edits to a commit that may be pushed."""

import json
import subprocess

from outrider.core.errors import Unpublishable
from outrider.host.interpreter import module_command
from outrider.pipeline.agent import Agent
from outrider.pipeline.job import Halt, Job
from outrider.pipeline.publishing import check_commit
from outrider.pipeline.state import Turn


def gather(job: Job, agent: Agent) -> list[str]:
    """End with a clean-up round and the checks, keep the tree, and give the paths that changed.

    Each time the stage is resumed after a failure here, the same agent gets one more turn to mend it.
    """
    if not agent.patch():
        return []
    last = agent.turn("clean up", job.library.prompt("clean_up"), checked=True)
    # An earlier repair cannot be judged again, since later turns have changed the clone.
    last = next((turn for turn in reversed(agent.turns) if turn.step.startswith("repair")), last)
    if last.status != "completed":
        last = agent.turn(last.step, "Go on with the repair.", checked=True)
    try:
        return _accept(job, agent, last)
    except Halt as halt:
        if last.go == job.stage.go:
            raise
        fault = job.fence(halt.ending[1], "the reason", code=True)
    prompt = f"Your change cannot be published yet. Mend the cause, and weaken no test.\n\n{fault}"
    return _accept(job, agent, agent.turn(f"repair {job.stage.go}", prompt, checked=True))


def _accept(job: Job, agent: Agent, last: Turn) -> list[str]:
    start = job.brief.start_commit
    try:
        tree = job.vault.tree_after(start, agent.patch(), without=agent.support)
        work = job.vault.commit(tree, start, "The agent's work", job.brief.settings, job.request.since)
        if not (paths := check_commit(job.vault.path, work, job.secrets, job.brief.settings)):
            return []
    except Unpublishable as error:
        raise Halt("refused", error.cause) from None
    if failed := last.failed_checks if job.request.runtime == "cli" else failing(job, work):
        raise Halt("checks_failed", f"These checks fail, so nothing is published: {'; '.join(failed)}")
    if not job.brief.checks:
        job.note("No checks are set, so only the agent has tested this.")
    job.vault.keep(work=work)
    job.state.proposal.tree = tree
    return paths


def commit(job: Job, tree: str, title: str) -> str:
    """The bot's commit of `tree` on the pinned one, once it has passed the rules of publishing."""
    message, settings = f"{job.title(title)}\n\nOutrider-Trace: {job.trace}", job.brief.settings
    made = job.vault.commit(tree, job.brief.start_commit, message, settings, job.request.since)
    check_commit(job.vault.path, made, job.secrets, settings)
    return made


def failing(job: Job, at: str, files: dict[str, bytes] | None = None) -> list[str]:
    """The checks that fail on a commit, with these files changed. Halts if the guard stops one."""
    # Slow to load, and few commands come here.
    from outrider.guard.entry.calls import from_call
    from outrider.guard.policy import Policy

    folder, checks = job.clone_folder("trial"), job.brief.checks
    job.clone(folder, at, files or {})
    for check in checks:
        entry = from_call("Shell", {"command": check}, folder, folder)
        entry.stage = job.name
        # The clone has the base's rules.
        if (verdict := Policy(job.home, folder).decide(entry)).stops:
            raise Halt(
                "refused", f"The guard's rule {verdict.rule} stops the check {check}: {verdict.reason}"
            )
    done = subprocess.run(
        module_command("outrider.pipeline.trial", folder, *checks),
        env={name: value for name, value in job.client.line.env.items() if not name.startswith("CURSOR_")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    return list(json.loads(done.stdout)) if done.stdout else checks
