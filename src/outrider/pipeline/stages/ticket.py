"""From a ticket, or free text, to a draft pull request."""

import os
import re
from typing import TypeVar

from outrider.core.errors import UsageError
from outrider.core.wording import command, count
from outrider.pipeline import answers, trackers
from outrider.pipeline import state as states
from outrider.pipeline.agent import Agent
from outrider.pipeline.forge.records import Address
from outrider.pipeline.job import Ending, Job
from outrider.pipeline.stages import metadata, work

T = TypeVar("T")

_TRACKERS = {"github": "GitHub", "linear": "Linear", "shortcut": "Shortcut"}


def triage(job: Job) -> Ending:
    agent = Agent(job)
    job.state.proposal.triage = found = agent.ask(agent.opening(), answers.Triage)
    return "done" if found.decision == "proceed" else found.decision, found.reason


def create_issue_draft(job: Job) -> Ending:
    if ticket := _ticket(job):
        return "skipped", f"The ticket is {ticket.url}"
    agent = Agent(job)
    job.state.proposal.issue = draft = agent.ask(agent.opening(), answers.IssueDraft)
    return "done", draft.title


def create_issue(job: Job) -> Ending:
    if ticket := _ticket(job):
        return "skipped", f"The ticket is {ticket.url}"
    proposed = _from(job, "create_issue_draft", job.state.proposal.issue)
    labels = tuple(metadata.labels(job.brief.labels, [], proposed.kind))
    draft = trackers.Draft(job.title(proposed.title), job.prose(proposed.body), proposed.kind, labels)
    name = trackers.for_new_tickets(os.environ)
    preview = (
        f"Issue in {_TRACKERS[name]}: {draft.title}\nLabels: {', '.join(labels) or 'none'}\n\n{draft.body}"
    )
    job.clear_to_publish(preview, "Create this issue?")
    job.state.published.ticket = made = job.tracker(name).create(
        draft, key=job.request.key, since=job.request.since
    )
    return "done", made.url


def create_spec(job: Job) -> Ending:
    agent = Agent(job)
    job.state.proposal.spec = spec = agent.ask(agent.opening(), answers.Spec)
    return "done", f"A spec of {count(len(spec.spec.split()), 'word')}."


def implement(job: Job) -> Ending:
    agent, proposal = Agent(job), job.state.proposal

    def verify(change: answers.Change) -> None:
        if not change.no_change_needed and not agent.patch():
            raise ValueError("git shows no change, yet no_change_needed is not true")

    spec = job.fence(proposal.spec.spec, "the spec") if proposal.spec else ""
    proposal.change = change = agent.ask(agent.opening(spec), answers.Change, verify)
    if paths := work.gather(job, agent):
        return "done", f"{count(len(paths), 'file')} changed."
    return (
        "no_change",
        change.summary if change.no_change_needed else "Nothing of the change is left to publish.",
    )


def create_pr_draft(job: Job) -> Ending:
    proposal = job.state.proposal
    tree, change = _from(job, "implement", proposal.tree), _from(job, "implement", proposal.change)
    start = job.brief.start_commit
    head = job.vault.commit(tree, start, "The change", job.brief.settings, job.request.since)
    agent = Agent(job, head, job.vault.diff(start, tree))
    prompt = agent.opening(job.fence(change.summary, "the author's summary"), metadata.offer(job))
    proposal.pull = draft = agent.ask(prompt, answers.PullDraft)
    return "done", draft.title


def create_pr(job: Job) -> Ending:
    proposal, published, brief = job.state.proposal, job.state.published, job.brief
    tree, draft = _from(job, "implement", proposal.tree), _from(job, "create_pr_draft", proposal.pull)
    ticket, title = _ticket(job), job.title(draft.title)
    head, branch = work.commit(job, tree, draft.title), published.branch or _branch(job, ticket, title)
    checks = "".join(f"\n- `{' '.join(check.replace('`', chr(39)).split())}`" for check in brief.checks)
    tested = f"Checks that passed:\n{checks}" if checks else "No checks were run."
    body = job.prose(f"{draft.body}\n\n---\n{tested}\n\nWritten by an agent. Outrider trace `{job.trace}`.")
    body = f"{ticket.closing_line}\n\n{body}" if ticket else body
    labels = metadata.labels(job.brief.labels, draft.labels, proposal.triage.kind if proposal.triage else "")
    reviewers = metadata.owners(job, head)
    facts = (
        f"Draft pull request: {title}",
        f"Branch: {branch} into {brief.base}",
        f"Labels: {', '.join(labels) or 'none'}",
        f"Reviewers: {', '.join(reviewers) or 'none'}",
    )
    preview = "\n".join((*facts, "", body, "", job.vault.diff(brief.start_commit, head)))
    job.clear_to_publish(preview, "Push this, and open the pull request?")
    job.remote.push(job.vault.path, head, branch)
    published.branch, published.commit = branch, head
    keys = dict.fromkeys(pull_key(job, brief.base, each) for each in (brief.ticket, ticket))
    pull = job.github.create_pull(branch, brief.base, title, body, *keys)
    published.pull, published.url = pull.number, pull.url
    metadata.tidy(job, pull, reviewers, labels)
    if ticket:
        with job.best_effort("link the ticket"):
            job.tracker(ticket.tracker).link(ticket, pull.url, title)
    return "done", pull.url


def pull_key(job: Job, base: str, ticket: Address | None) -> str:
    """By this, any machine knows the pull request for a ticket, or for free text."""
    task = ticket.closing_line if ticket else job.request.subject
    return " ".join(["pull", job.request.platform, "into", base, "for", *task.casefold().split()])


def _ticket(job: Job) -> Address | None:
    """The one that was given, or made for this request on any of its platforms."""
    published, request = job.state.published, job.request
    if request.platform and not (job.brief.ticket or published.ticket):
        made = (
            each.published.ticket for each in states.readable(job.home) if each.request.key == request.key
        )
        published.ticket = next(filter(None, made), None)
    return job.brief.ticket or published.ticket


def _branch(job: Job, ticket: Address | None, title: str) -> str:
    """The trace makes it unique, since a closed pull request of the same branch would be adopted."""
    words = "-".join(re.findall("[a-z0-9]+", title.lower()))[:40].rstrip("-")
    return "outrider/" + "-".join(
        filter(None, (ticket.tag if ticket else "", words, job.request.platform, job.trace))
    )


def _from(job: Job, stage: str, output: T | None) -> T:
    if output is None:
        run = command("pipeline", "stage", stage, "--trace", job.trace)
        raise UsageError(f"{job.name} needs the output of {stage}.", f"Run: {run}")
    return output
