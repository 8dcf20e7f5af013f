"""From a ticket, or free text, to a draft pull request."""

import os
import re
from typing import TypeVar

from outrider.core.errors import UsageError
from outrider.core.wording import command, count, one_line
from outrider.pipeline import actions, answer_formats, conventions, labels, trackers
from outrider.pipeline.agent import Agent
from outrider.pipeline.forge.types import Address
from outrider.pipeline.job import Ending, Job
from outrider.pipeline.sanitize.outbound import prose
from outrider.pipeline.stages import commit, metadata
from outrider.pipeline.trace import state as states

T = TypeVar("T")

QUESTIONS_HEADING = "**Outrider needs more detail.**"
SPEC_HEADING = "**Outrider's spec for this change.**"

_TRACKERS = {"github": "GitHub", "linear": "Linear", "shortcut": "Shortcut"}
_PUBLIC_TICKET = "The ticket may have readers who cannot see the code, so nothing about it is posted there."


def triage(job: Job) -> Ending:
    agent = Agent(job)
    job.state.proposal.triage = found = agent.ask(agent.opening(), answer_formats.Triage)
    return "done" if found.decision == "proceed" else found.decision, found.reason


def post_questions(job: Job) -> Ending:
    ticket = _from(job, "prepare", job.inputs.ticket)
    if _is_more_public_than_the_code(job):
        return "skipped", _PUBLIC_TICKET
    questions = _from(job, "triage", job.state.proposal.triage).reason
    again = command("pipeline", "run", job.request.subject)
    body = _for_the_ticket(job, QUESTIONS_HEADING, f"{questions}\n\n{_how_to_answer(ticket, again)}")
    job.clear_to_publish(f"Comment on {ticket.url}\n\n{job.for_the_log(body)}", "Post these questions?")
    # The comment's own address is not shown: on Linear it spells out the ticket's title.
    job.tracker(ticket.tracker).comment(ticket, body, key=f"questions {job.trace}")
    return "done", f"The questions are on {ticket.url}. Once they are answered, run: {again}"


def _how_to_answer(ticket: Address, again: str) -> str:
    if actions.run_id() is None:
        start = f"runs `{again}`"
    elif ticket.is_on_forge:
        start = "removes the label `outrider` and adds it again"
    else:
        start = "starts the workflow **Outrider ticket** again"
    return (
        f"Please answer in a comment. Work goes on when a maintainer {start}. "
        "An answer from outside the team counts once a maintainer has commented after it."
    )


def create_issue_draft(job: Job) -> Ending:
    if ticket := _ticket(job):
        return "skipped", f"The ticket is {ticket.url}"
    if _is_small(job):
        task, found = job.request.subject, _from(job, "triage", job.state.proposal.triage)
        title = found.title or one_line(task.partition("\n")[0], 70)
        draft = answer_formats.IssueDraft(title, task[: answer_formats.TEXT_CHARS], found.kind)
    else:
        agent = Agent(job)
        draft = agent.ask(agent.opening(), answer_formats.IssueDraft)
    job.state.proposal.issue = draft
    return "done", draft.title


def create_issue(job: Job) -> Ending:
    if ticket := _ticket(job):
        return "skipped", f"The ticket is {ticket.url}"
    proposed = _from(job, "create_issue_draft", job.state.proposal.issue)
    chosen = labels.choose(job.inputs.labels, [], proposed.kind)
    title, body = job.title(proposed.title), job.prose(proposed.body)
    name = trackers.for_new_tickets(os.environ)
    preview = f"Issue in {_TRACKERS[name]}: {title}\nLabels: {', '.join(chosen) or 'none'}\n\n{body}"
    job.clear_to_publish(preview, "Create this issue?")
    draft = trackers.NewTicket(title, body, proposed.kind, tuple(metadata.still_there(job, chosen)))
    made = job.tracker(name).create(draft, key=job.request.key, since=job.request.since)
    job.state.published.ticket = made
    return "done", made.url


def create_spec(job: Job) -> Ending:
    if _is_small(job):
        return "skipped", "A small change needs no spec."
    agent = Agent(job)
    job.state.proposal.spec = spec = agent.ask(agent.opening(), answer_formats.Spec)
    return "done", f"A spec of {count(len(spec.spec.split()), 'word')}."


def implement(job: Job) -> Ending:
    agent, proposal = Agent(job), job.state.proposal

    def verify(change: answer_formats.Change) -> None:
        if not change.no_change_needed and not agent.patch():
            raise ValueError("git shows no change, yet no_change_needed is not true")

    spec = job.fence(proposal.spec.spec, "the spec") if proposal.spec else ""
    proposal.change = change = agent.ask(agent.opening(spec), answer_formats.Change, verify)
    if paths := commit.gather(job, agent, clean_up=not _is_small(job)):
        return "done", f"{count(len(paths), 'file')} changed."
    return (
        "no_change",
        change.summary if change.no_change_needed else "Nothing of the change is left to publish.",
    )


def create_pr_draft(job: Job) -> Ending:
    proposal, inputs = job.state.proposal, job.inputs
    tree, change = _from(job, "implement", proposal.tree), _from(job, "implement", proposal.change)
    head = job.bare_repo.commit(tree, inputs.start_commit, "The change", inputs.settings, job.request.since)
    # An agent that has not read a private ticket cannot give it away.
    agent = Agent(
        job, head, job.bare_repo.diff(inputs.start_commit, tree), sees_ticket=not inputs.confidential
    )
    material = [] if inputs.confidential else [job.fence(change.summary, "the author's summary")]
    if ticket := _ticket(job):
        material.append(f"The ticket's reference is {ticket.reference}.")
    material.append(_checks_said(job))
    for path, text in job.prompts.templates.items():
        material.append(job.fence(text, f"the pull request template {path}", code=True))
    prompt = agent.opening(*material, commit.commit_examples(job), metadata.offer(job))
    proposal.pull = draft = agent.ask(prompt, answer_formats.PullDraft)
    return "done", draft.title


def create_pr(job: Job) -> Ending:
    proposal, published, inputs = job.state.proposal, job.state.published, job.inputs
    tree, draft = _from(job, "implement", proposal.tree), _from(job, "create_pr_draft", proposal.pull)
    ticket, title = _ticket(job), job.title(draft.title)
    why = draft.commit_body or conventions.first_paragraph(draft.body)
    head = commit.commit(job, tree, draft.commit_subject or draft.title, why, ticket)
    branch = published.branch or _branch(job, ticket, title)
    body, spec = _description(job, draft, ticket), _spec_to_post(job)
    chosen = labels.choose(inputs.labels, draft.labels, proposal.triage.kind if proposal.triage else "")
    reviewers = metadata.owners(job, head)
    facts = (
        f"Draft pull request: {title}",
        f"Branch: {branch} into {inputs.base}",
        f"Labels: {', '.join(chosen) or 'none'}",
        f"Reviewers: {', '.join(reviewers) or 'none'}",
    )
    parts = ["\n".join(facts), body]
    if spec:
        parts.append(f"Comment on the ticket:\n{job.for_the_log(spec)}")
    job.clear_to_publish(
        "\n\n".join([*parts, commit.shown(job, head)]), "Push this, and open the pull request?"
    )
    published.commit = commit.push(job, head, branch)
    published.branch = branch
    keys = dict.fromkeys(pull_key(job, inputs.base, each) for each in (inputs.ticket, ticket))
    pull = job.forge.create_pull(branch, inputs.base, title, body, *keys)
    published.pull, published.url = pull.number, pull.url
    metadata.tidy(job, pull, reviewers, chosen)
    if ticket and spec:
        with job.best_effort("post the spec"):
            job.tracker(ticket.tracker).comment(ticket, spec, key=f"spec {job.trace}")
    if ticket:
        with job.best_effort("link the ticket"):
            job.tracker(ticket.tracker).link(ticket, pull.url, title)
    if pull.draft:
        job.operator.show("  The pull request is a draft, until you mark it ready.")
    return "done", pull.url


def _description(job: Job, draft: answer_formats.PullDraft, ticket: Address | None) -> str:
    written = conventions.description(draft.body, list(job.prompts.templates.values()))
    footer = f"{_checks_said(job)}\n\nWritten by an agent. Outrider trace `{job.trace}`."
    body = job.prose(f"{written}\n\n---\n{footer}")
    return f"{ticket.closing_line}\n\n{body}" if ticket else body


def _checks_said(job: Job) -> str:
    if not job.inputs.checks:
        return "No checks were run."
    if job.state.proposal.checked != job.state.proposal.tree:
        return "The checks were not run on exactly these files."
    return "Checks that passed:\n\n" + "\n".join(f"- {check}" for check in commit.checks_as_code(job))


def _spec_to_post(job: Job) -> str:
    if (spec := job.state.proposal.spec) is None:
        return ""
    if _is_more_public_than_the_code(job):
        job.note(_PUBLIC_TICKET)
        return ""
    return _for_the_ticket(job, SPEC_HEADING, spec.spec)


def _for_the_ticket(job: Job, heading: str, text: str) -> str:
    """Unlike `Job.prose`, this may quote a private ticket."""
    platform = f" (Platform: {job.request.platform})" if job.request.platform else ""
    return prose(f"{heading}{platform}\n\n{text}", job.secrets)


def _is_more_public_than_the_code(job: Job) -> bool:
    inputs = job.inputs
    if inputs.ticket is None or inputs.private_ticket:
        return False
    if inputs.private_repo is None:
        return inputs.ticket.is_on_forge and inputs.ticket.namespace.lower() != job.request.repo.lower()
    return inputs.private_repo


def _is_small(job: Job) -> bool:
    found = job.state.proposal.triage
    return found is not None and found.size == "small"


def pull_key(job: Job, base: str, ticket: Address | None) -> str:
    """By this, any machine knows the pull request for a ticket, or for free text."""
    task = ticket.closing_line if ticket else job.request.subject
    return " ".join(["pull", job.request.platform, "into", base, "for", *task.casefold().split()])


def _ticket(job: Job) -> Address | None:
    """The one that was given, or made for this request on any of its platforms."""
    published, request = job.state.published, job.request
    if request.platform and not (job.inputs.ticket or published.ticket):
        made = (
            each.published.ticket for each in states.readable(job.home) if each.request.key == request.key
        )
        published.ticket = next(filter(None, made), None)
    return job.inputs.ticket or published.ticket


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
