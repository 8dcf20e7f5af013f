"""The stages of `pipeline fix`: triage a pull request's open threads, fix them, then push and reply."""

from collections import Counter
from collections.abc import Collection, Iterable

from outrider.core import limits
from outrider.core.errors import DeadEnd, ForgeError
from outrider.core.wording import command, count
from outrider.pipeline import labels
from outrider.pipeline.agent import Agent
from outrider.pipeline.answer_formats import Fixes, ThreadTriage
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Ending, Job
from outrider.pipeline.stages import commit, edit_description, metadata, thread_answers
from outrider.pipeline.trace.state import OpenThread, ThreadOutcome


def triage_threads(job: Job) -> Ending:
    """Have an agent decide, for each open thread, whether it needs a change or only a reply."""
    threads = _threads_for_agents(job)
    if not threads:
        return "skipped", "No thread waits for an answer."

    def verify(triage: ThreadTriage) -> None:
        _require_known((choice.thread for choice in triage.threads), threads)

    agent = _agent(job)
    prompt = agent.opening(_about_the_pull(job), *_numbered(threads), metadata.labels_for_prompt(job))
    job.state.proposal.thread_triage = agent.ask(prompt, ThreadTriage, verify)
    return "done", f"{len(_threads_to_fix(job))} of {count(len(threads), 'thread')} to fix."


def fix(job: Job) -> Ending:
    """Have an agent make the changes that the threads ask for."""
    threads = _threads_to_fix(job)
    if not threads:
        return "skipped", "No thread needs a change."

    def verify(fixes: Fixes) -> None:
        _require_known((thread_fix.thread for thread_fix in fixes.threads), threads)
        edit_description.apply_edits(_pull(job).body, fixes.description_edits)

    agent = _agent(job)
    prompt = agent.opening(_about_the_pull(job), *_numbered(threads), commit.examples_for_prompt(job))
    fixes = agent.ask(prompt, Fixes, verify)
    for thread_fix in fixes.threads:
        thread_fix.files = [agent.relative(path) for path in thread_fix.files]
    job.state.proposal.fixes = fixes
    changed = commit.collect_work(job, agent, clean_up=True)
    return "done", f"{count(len(changed), 'file')} changed."


def push_fix(job: Job) -> Ending:
    """Push the change, edit the pull request's text, and answer each thread."""
    published = job.state.published
    prepared_pull = _pull(job)
    head = _commit_to_push(job)
    has_commit = head != job.inputs.start_commit
    wording = edit_description.proposed(job, prepared_pull)
    job.clear_to_publish(_preview(job, head, wording))

    published.pull = prepared_pull.number
    published.url = prepared_pull.url
    pull = job.forge.pull(prepared_pull.number)
    try:
        if has_commit:
            if not pull.open:
                raise ForgeError(f"#{pull.number} was closed meanwhile.", "Reopen it, then resume.")
            head = _push(job, head, prepared_pull)
            published.branch = prepared_pull.head
            published.commit = head
    finally:
        _add_metadata(job, pull, head)
    is_reworded = bool(wording) and edit_description.publish(job, prepared_pull, pull, wording)

    # An earlier try has dealt with the first answers. After a kill, the markers keep a reply from doubling.
    answers = thread_answers.compose(job, head, is_reworded=is_reworded)
    for answer in answers[len(published.threads) :]:
        outcome = thread_answers.post(job, pull, answer)
        published.threads.append(ThreadOutcome.of(answer.thread, outcome))

    outcomes = _count_outcomes(published.threads)
    if has_commit:
        also = f", and reworded #{pull.number}" if is_reworded else ""
        return "done", f"Pushed {head[:12]}{also}; {outcomes}."
    if is_reworded:
        return "done", f"Reworded #{pull.number}; {outcomes}."
    return "no_change", f"Nothing changed; {outcomes}."


def add_metadata_after_failure(job: Job) -> None:
    """Add the pull request's labels, reviewers and milestone, though failed agents keep `push_fix` away."""
    if not job.request.dry_run:
        with job.best_effort("tidy the pull request"):
            _add_metadata(job, job.forge.pull(_pull(job).number), job.inputs.start_commit)
        job.save()


def _pull(job: Job) -> Pull:
    """The pull request as `prepare` found it."""
    assert job.inputs.pull
    return job.inputs.pull


def _agent(job: Job) -> Agent:
    diff = job.bare_repo.diff(f"{job.inputs.base_commit}...{job.inputs.start_commit}")
    if len(diff) > limits.UNTRUSTED_CODE_CHARS:
        job.note("The pull request's diff is too long to show, so the agent gets only the threads' lines.")
        return Agent(job)
    return Agent(job, diff=diff)


def _about_the_pull(job: Job) -> str:
    pull = _pull(job)
    facts = f"This is the pull request #{pull.number}, at {pull.url}."
    if job.inputs.ticket:
        facts += f" Its ticket is {job.inputs.ticket.reference}."
    return facts


def _threads_for_agents(job: Job) -> dict[int, OpenThread]:
    """The open threads that were not set aside, by the numbers under which agents see them."""
    numbered = enumerate(job.inputs.open_threads, 1)
    return {number: thread for number, thread in numbered if not thread.set_aside}


def _threads_to_fix(job: Job) -> dict[int, OpenThread]:
    """Those that triage chose to fix or passed over, so that each gets a change or a reason."""
    choices = job.state.proposal.thread_choices()
    settled = {number for number, choice in choices.items() if choice.action != "fix"}
    return {number: thread for number, thread in _threads_for_agents(job).items() if number not in settled}


def _numbered(threads: dict[int, OpenThread]) -> list[str]:
    return [f"Thread {number}:\n{thread.text}" for number, thread in threads.items()]


def _require_known(numbers: Iterable[int], known: Collection[int]) -> None:
    for number in numbers:
        if number not in known:
            raise ValueError(f"you were given no thread {number}")


def _commit_to_push(job: Job) -> str:
    """Our commit of the agent's change, or the pull request's head if nothing changed."""
    tree = job.state.proposal.tree
    fixes = job.state.proposal.fixes
    if not (tree and fixes):
        return job.inputs.start_commit
    replies = [f"- {fixed.reply}" for fixed in fixes.threads if fixed.files and fixed.reply]
    body = fixes.commit_body or "\n".join(dict.fromkeys(replies))
    return commit.make(job, tree, fixes.commit_title, body, job.inputs.ticket)


def _preview(job: Job, head: str, wording: dict[str, str]) -> str:
    parts = [f"Fix of #{_pull(job).number}"]
    for answer in thread_answers.compose(job, head, is_reworded=bool(wording)):
        thread = answer.thread
        location = f"{thread.path}:{thread.line}" if thread.line else thread.path
        parts.append(f"{location}: {answer.outcome}\n{answer.reply}".rstrip())
    parts += (f"New {field}:\n{text}" for field, text in wording.items())
    if head != job.inputs.start_commit:
        parts.append(commit.preview(job, head))
    return "\n\n".join(parts)


def _push(job: Job, head: str, pull: Pull) -> str:
    try:
        return commit.push(job, head, pull.head)
    except ForgeError:
        if job.remote.tip(job.bare_repo.path, pull.head) in (job.inputs.start_commit, head):
            raise
        raise DeadEnd(
            f"{pull.head} has moved since this fix began, so nothing was pushed.",
            f"Start afresh with: {command('pipeline', 'fix', str(pull.number))}",
        ) from None


def _add_metadata(job: Job, pull: Pull, head: str) -> None:
    triage = job.state.proposal.thread_triage
    chosen_labels = labels.choose(job.inputs.labels, triage.labels if triage else [])
    metadata.add_missing(job, pull, metadata.code_owners(job, head), chosen_labels)


def _count_outcomes(threads: list[ThreadOutcome]) -> str:
    """Such as "2 fixed and resolved, 1 left open". The reasons, which follow a colon, are left out."""
    counts = Counter(thread.outcome.partition(":")[0] for thread in threads)
    phrases = [f"{number} {outcome}" for outcome, number in counts.items()]
    return ", ".join(phrases) or "nothing waits for an answer"
