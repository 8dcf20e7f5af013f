"""The stages of `pipeline run`, which take a ticket or free text to a draft pull request."""

import os
import re
from typing import TypeVar

from outrider.core.errors import UsageError
from outrider.core.wording import command, count, one_line
from outrider.pipeline import answer_formats, conventions, github_actions, labels, trackers
from outrider.pipeline.agent import Agent
from outrider.pipeline.forge.types import Address
from outrider.pipeline.job import Ending, Job
from outrider.pipeline.sanitize.outbound import prose
from outrider.pipeline.stages import commit, metadata
from outrider.pipeline.trace import state as trace_state

T = TypeVar("T")

QUESTIONS_HEADING = "**Outrider needs more detail.**"
SPEC_HEADING = "**Outrider's spec for this change.**"

_TRACKER_NAMES = {"github": "GitHub", "linear": "Linear", "shortcut": "Shortcut"}
_PUBLIC_TICKET = "The ticket may have readers who cannot see the code, so nothing about it is posted there."
_TITLE_CHARS = 70  # Of a title that is taken from the task's first line.
_TITLE_CHARS_IN_BRANCH = 40


def triage(job: Job) -> Ending:
    """Have an agent decide whether the work is needed and clear enough, and how large it is."""
    agent = Agent(job)
    answer = agent.ask(agent.opening(), answer_formats.Triage)
    job.state.proposal.triage = answer
    if answer.decision == "proceed":
        return "done", answer.reason
    return answer.decision, answer.reason


def post_questions(job: Job) -> Ending:
    """Post triage's questions on the ticket."""
    ticket = _output_of(job, "prepare", job.inputs.ticket)
    if _is_more_public_than_the_code(job):
        return "skipped", _PUBLIC_TICKET
    questions = _output_of(job, "triage", job.state.proposal.triage).reason
    run_again = command("pipeline", "run", job.request.subject)
    body = _ticket_comment(job, QUESTIONS_HEADING, f"{questions}\n\n{_how_to_answer(ticket, run_again)}")
    job.clear_to_publish(f"Comment on {ticket.url}\n\n{job.for_the_log(body)}", "Post these questions?")
    # The comment's own address is not shown: on Linear it spells out the ticket's title.
    job.tracker(ticket.tracker).comment(ticket, body, key=f"questions {job.trace}")
    return "done", f"The questions are on {ticket.url}. Once they are answered, run: {run_again}"


def _how_to_answer(ticket: Address, run_again: str) -> str:
    if github_actions.run_id() is None:
        restart = f"runs `{run_again}`"
    elif ticket.is_on_forge:
        restart = "removes the label `outrider` and adds it again"
    else:
        restart = "starts the workflow **Outrider ticket** again"
    return (
        f"Please answer in a comment. Work goes on when a maintainer {restart}. "
        "An answer from outside the team counts once a maintainer has commented after it."
    )


def create_issue_draft(job: Job) -> Ending:
    """Write a ticket for free text. A small task is its own ticket, and needs no agent."""
    if ticket := _find_ticket(job):
        return "skipped", f"The ticket is {ticket.url}"
    if _is_small(job):
        task = job.request.subject
        triaged = _output_of(job, "triage", job.state.proposal.triage)
        title = triaged.title or one_line(task.partition("\n")[0], _TITLE_CHARS)
        issue = answer_formats.IssueDraft(title, task[: answer_formats.TEXT_CHARS], triaged.kind)
    else:
        agent = Agent(job)
        issue = agent.ask(agent.opening(), answer_formats.IssueDraft)
    job.state.proposal.issue = issue
    return "done", issue.title


def create_issue(job: Job) -> Ending:
    """Create the ticket that `create_issue_draft` wrote."""
    if ticket := _find_ticket(job):
        return "skipped", f"The ticket is {ticket.url}"
    issue = _output_of(job, "create_issue_draft", job.state.proposal.issue)
    chosen_labels = labels.choose(job.inputs.labels, [], issue.kind)
    title = job.title(issue.title)
    body = job.prose(issue.body)
    tracker = trackers.for_new_tickets(os.environ)
    preview = f"Issue in {_TRACKER_NAMES[tracker]}: {title}\nLabels: {_listed(chosen_labels)}\n\n{body}"
    job.clear_to_publish(preview, "Create this issue?")
    new_ticket = trackers.NewTicket(
        title, body, issue.kind, tuple(metadata.existing_labels(job, chosen_labels))
    )
    created = job.tracker(tracker).create(new_ticket, key=job.request.key, since=job.request.since)
    job.state.published.ticket = created
    return "done", created.url


def create_spec(job: Job) -> Ending:
    """Have an agent plan a change that is not small."""
    if _is_small(job):
        return "skipped", "A small change needs no spec."
    agent = Agent(job)
    answer = agent.ask(agent.opening(), answer_formats.Spec)
    job.state.proposal.spec = answer
    return "done", f"A spec of {count(len(answer.spec.split()), 'word')}."


def implement(job: Job) -> Ending:
    """Have an agent make the change, and repair it until the checks pass."""
    agent = Agent(job)
    proposal = job.state.proposal

    def verify(change: answer_formats.Change) -> None:
        if not change.no_change_needed and not agent.patch():
            raise ValueError("git shows no change, yet no_change_needed is not true")

    spec = job.fence(proposal.spec.spec, "the spec") if proposal.spec else ""
    change = agent.ask(agent.opening(spec), answer_formats.Change, verify)
    proposal.change = change
    if paths := commit.collect_work(job, agent, clean_up=not _is_small(job)):
        return "done", f"{count(len(paths), 'file')} changed."
    if change.no_change_needed:
        return "no_change", change.summary
    return "no_change", "Nothing of the change is left to publish."


def create_pr_draft(job: Job) -> Ending:
    """Have an agent write the pull request's title and description, and the commit's message."""
    proposal = job.state.proposal
    inputs = job.inputs
    tree = _output_of(job, "implement", proposal.tree)
    change = _output_of(job, "implement", proposal.change)
    head = commit.on_start_commit(job, tree, "The change")
    diff = job.bare_repo.diff(inputs.start_commit, tree)
    # An agent that has not read a private ticket cannot give it away.
    agent = Agent(job, head, diff, sees_ticket=not inputs.confidential)
    material = [] if inputs.confidential else [job.fence(change.summary, "the author's summary")]
    if ticket := _find_ticket(job):
        material.append(f"The ticket's reference is {ticket.reference}.")
    material.append(_about_the_checks(job))
    for path, text in job.prompts.templates.items():
        material.append(job.fence(text, f"the pull request template {path}", code=True))
    prompt = agent.opening(*material, commit.examples_for_prompt(job), metadata.labels_for_prompt(job))
    proposal.pull = agent.ask(prompt, answer_formats.PullDraft)
    return "done", proposal.pull.title


def create_pr(job: Job) -> Ending:
    """Push the change, open its draft pull request, and link the ticket."""
    proposal = job.state.proposal
    published = job.state.published
    inputs = job.inputs
    tree = _output_of(job, "implement", proposal.tree)
    written = _output_of(job, "create_pr_draft", proposal.pull)
    ticket = _find_ticket(job)
    title = job.title(written.title)
    commit_body = written.commit_body or conventions.first_paragraph(written.body)
    head = commit.make(job, tree, written.commit_subject or written.title, commit_body, ticket)
    branch = published.branch or _branch_name(job, ticket, title)
    body = _description(job, written.body, ticket)
    spec_comment = _spec_comment(job)
    kind = proposal.triage.kind if proposal.triage else ""
    chosen_labels = labels.choose(inputs.labels, written.labels, kind)
    reviewers = metadata.code_owners(job, head)

    facts = (
        f"Draft pull request: {title}",
        f"Branch: {branch} into {inputs.base}",
        f"Labels: {_listed(chosen_labels)}",
        f"Reviewers: {_listed(reviewers)}",
    )
    preview = ["\n".join(facts), body]
    if spec_comment:
        preview.append(f"Comment on the ticket:\n{job.for_the_log(spec_comment)}")
    preview.append(commit.preview(job, head))
    job.clear_to_publish("\n\n".join(preview), "Push this, and open the pull request?")

    published.commit = commit.push(job, head, branch)
    published.branch = branch
    # A pull request for free text is known both by that text and by the ticket that was made for it.
    keys = [pull_key(job, inputs.base, inputs.ticket), pull_key(job, inputs.base, ticket)]
    pull = job.forge.create_pull(branch, inputs.base, title, body, *dict.fromkeys(keys))
    published.pull = pull.number
    published.url = pull.url
    metadata.add_missing(job, pull, reviewers, chosen_labels)
    if ticket and spec_comment:
        with job.best_effort("post the spec"):
            job.tracker(ticket.tracker).comment(ticket, spec_comment, key=f"spec {job.trace}")
    if ticket:
        with job.best_effort("link the ticket"):
            job.tracker(ticket.tracker).link(ticket, pull.url, title)
    if pull.draft:
        job.operator.show("  The pull request is a draft, until you mark it ready.")
    return "done", pull.url


def pull_key(job: Job, base: str, ticket: Address | None) -> str:
    """The key by which any machine finds the pull request for a ticket, or for free text."""
    subject = ticket.closing_line if ticket else job.request.subject
    return " ".join(["pull", job.request.platform, "into", base, "for", *subject.casefold().split()])


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "none"


def _description(job: Job, agents_text: str, ticket: Address | None) -> str:
    filled_in = conventions.description(agents_text, list(job.prompts.templates.values()))
    footer = f"{_about_the_checks(job)}\n\nWritten by an agent. Outrider trace `{job.trace}`."
    body = job.prose(f"{filled_in}\n\n---\n{footer}")
    return f"{ticket.closing_line}\n\n{body}" if ticket else body


def _about_the_checks(job: Job) -> str:
    if not job.inputs.checks:
        return "No checks were run."
    if job.state.proposal.checked != job.state.proposal.tree:
        return "The checks were not run on exactly these files."
    return "Checks that passed:\n\n" + "\n".join(f"- {check}" for check in commit.checks_as_code(job))


def _spec_comment(job: Job) -> str:
    """The spec as a comment for the ticket. Empty if there is none, or it must not be posted."""
    spec = job.state.proposal.spec
    if spec is None:
        return ""
    if _is_more_public_than_the_code(job):
        job.note(_PUBLIC_TICKET)
        return ""
    return _ticket_comment(job, SPEC_HEADING, spec.spec)


def _ticket_comment(job: Job, heading: str, text: str) -> str:
    """A model's text, fit to post on the ticket. Unlike `Job.prose`, it may quote a private ticket."""
    platform = f" (Platform: {job.request.platform})" if job.request.platform else ""
    return prose(f"{heading}{platform}\n\n{text}", job.secrets)


def _is_more_public_than_the_code(job: Job) -> bool:
    """Whether the ticket may have readers who cannot read the repository."""
    inputs = job.inputs
    if inputs.ticket is None or inputs.private_ticket:
        return False
    if inputs.private_repo is None:  # A trace of 0.2.0's does not say.
        return inputs.ticket.is_on_forge and inputs.ticket.namespace.lower() != job.request.repo.lower()
    return inputs.private_repo


def _is_small(job: Job) -> bool:
    triaged = job.state.proposal.triage
    return triaged is not None and triaged.size == "small"


def _find_ticket(job: Job) -> Address | None:
    """The ticket that was given, or the one that was made for this request on any of its platforms."""
    if job.inputs.ticket:
        return job.inputs.ticket
    published = job.state.published
    if job.request.platform and not published.ticket:
        for trace in trace_state.readable(job.home):
            if trace.request.key == job.request.key and trace.published.ticket:
                published.ticket = trace.published.ticket
                break
    return published.ticket


def _branch_name(job: Job, ticket: Address | None, title: str) -> str:
    """The trace's id makes the name unique, since a closed pull request of the same branch would be adopted."""
    words = "-".join(re.findall("[a-z0-9]+", title.lower()))
    parts = (
        ticket.tag if ticket else "",
        words[:_TITLE_CHARS_IN_BRANCH].rstrip("-"),
        job.request.platform,
        job.trace,
    )
    return "outrider/" + "-".join(part for part in parts if part)


def _output_of(job: Job, stage: str, output: T | None) -> T:
    """Give what an earlier stage produced, or say that it must be run first."""
    if output is None:
        run_it = command("pipeline", "stage", stage, "--trace", job.trace)
        raise UsageError(f"{job.name} needs the output of {stage}.", f"Run: {run_it}")
    return output
